"""What an observer can learn from what it saw."""
