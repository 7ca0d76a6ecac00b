"""The indexes of a market: the tree, the loss codes and the nearest neighbours."""
