"""The public names of each family."""
