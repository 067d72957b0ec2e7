"""Learning from a model's own labels for the target's rows."""
