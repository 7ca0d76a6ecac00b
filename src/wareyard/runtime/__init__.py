"""The virtual clock, the links, and the hosts that run the parties."""
