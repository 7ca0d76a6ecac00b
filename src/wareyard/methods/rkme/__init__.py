"""Reduced kernel mean embeddings: fitting, comparing and mixing specifications."""
