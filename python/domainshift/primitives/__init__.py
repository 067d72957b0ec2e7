"""The public fast functions, and `Moments`."""
