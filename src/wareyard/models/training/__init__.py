"""The learners, from rows to a model."""
