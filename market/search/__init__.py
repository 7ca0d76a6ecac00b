"""The market's side of each way to find a learnware."""
