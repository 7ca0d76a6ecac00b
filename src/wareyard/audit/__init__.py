"""What a trace gave away, and to whom."""
