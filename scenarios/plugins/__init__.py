"""Researchers' own classes: their bases, and how each takes its part in a run."""
