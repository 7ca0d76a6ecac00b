"""A developer: it trains models and submits them."""
