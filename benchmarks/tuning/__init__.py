"""Scripts that choose constants, record fixtures or try real files. The manual has no figure from them."""
