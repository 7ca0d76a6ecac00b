"""How an HMR peer's model learns again."""
