"""Scenarios: their settings, their data, and the scorer that alone sees the truth."""
