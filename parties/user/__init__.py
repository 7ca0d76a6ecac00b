"""A user: `user` has its visits, and `elsi` and `sketch` its side of each search."""
