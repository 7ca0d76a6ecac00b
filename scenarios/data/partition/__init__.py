"""Which party gets which rows."""
