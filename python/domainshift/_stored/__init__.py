"""What users store: pickled state with its migrations, and the moments file."""
