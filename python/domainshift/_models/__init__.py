"""The only place that fits a user's model, and that gets its outputs on rows it never saw."""
