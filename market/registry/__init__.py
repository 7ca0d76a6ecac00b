"""What the market admits, and what it knows of each learnware."""
