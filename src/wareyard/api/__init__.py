"""Whole jobs: a run, a sweep, an audit."""
