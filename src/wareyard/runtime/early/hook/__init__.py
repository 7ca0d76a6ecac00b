"""A folder for `PYTHONPATH`, so it holds only what Python should find there."""
