"""From users' files to arrays: `dataset.load` is the way in."""
