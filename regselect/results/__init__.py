"""Results of fits, selections and paths, and their files."""
