"""The `wareyard` command."""
