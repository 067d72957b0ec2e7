"""Measure how far your data moved, adapt to it, and check that it helped."""
