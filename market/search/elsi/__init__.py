"""ELSI as published. `search` is the way in."""
