"""Methods that learn from their own labels for the target's rows."""
