"""The field types, and the messages of the built-in protocols."""
