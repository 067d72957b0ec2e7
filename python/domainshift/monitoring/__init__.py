"""How far new rows have moved, and what that does to a model."""
