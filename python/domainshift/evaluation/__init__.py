"""Comparing and tuning methods across domains, and the shift report."""
