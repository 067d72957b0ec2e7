"""Methods that give rows new features."""
