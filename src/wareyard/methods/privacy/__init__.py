"""Differential privacy, and the search for copies of rows."""
