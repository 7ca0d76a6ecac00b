"""The mathematics of HMR."""
