"""HMR's rivals under `--baselines`: protocols in which the peers work through a server.

Each ends by sending its model to every peer, and those bytes count. Models travel in float16, or in
`hmr.precision`. Under `privacy.epsilon` the peers hold only stand-ins, so both rivals are covered.
"""
