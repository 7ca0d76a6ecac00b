"""The check that a model is only data. `check` is the way in."""
