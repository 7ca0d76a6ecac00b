"""What parties may say to each other, how it is sealed, and how it is recorded."""
