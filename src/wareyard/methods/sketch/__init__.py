"""The mathematics of the default search."""
