"""Fitting anyone's model, its outputs on rows that it never saw, and the folds for that."""
