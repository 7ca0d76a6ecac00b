"""Protocols that are written against `wareyard.extend` alone, and loaded as a researcher's are."""
