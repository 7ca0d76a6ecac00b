"""A market's run: its protocols, its cast and its scorer."""
