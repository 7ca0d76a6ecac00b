"""The default search. `search` is the way in."""
