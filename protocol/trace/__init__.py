"""The signed record of a run: writing, reading, verifying and counting it."""
