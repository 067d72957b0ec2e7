"""Methods that reweigh rows or classes, and leave the features alone."""
