"""Comparing and tuning methods on labelled domains."""
