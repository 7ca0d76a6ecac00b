"""An HMR peer: `session` has Algorithm 1, and `paper` and `default` each method's own steps."""
