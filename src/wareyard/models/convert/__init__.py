"""From other tools' models to ours, and from ours to smaller or joint ones."""
