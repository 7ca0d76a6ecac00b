"""Pure mathematics, with no messages and no I/O."""
