"""The market: admission, its indexes, and the search for a model."""
