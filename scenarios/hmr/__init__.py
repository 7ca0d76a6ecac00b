"""An HMR run: its protocols, its cast and its scorer."""
