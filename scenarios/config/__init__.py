"""Scenario files: their keys, and how they are found, read and stored."""
