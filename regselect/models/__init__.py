"""Models: data with a likelihood."""
