"""Many runs from one scenario. `sweep` is the way in."""
