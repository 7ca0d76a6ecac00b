"""What each observer saw, and whose data it derives from."""
