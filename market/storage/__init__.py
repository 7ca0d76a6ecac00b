"""Where a market's models lie during a run, and the file in which a market is saved."""
