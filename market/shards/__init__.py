"""A market whose work is shared out among processes. Nothing that it does depends on how many there are."""
