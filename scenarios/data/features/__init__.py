"""From typed columns to encoded rows."""
