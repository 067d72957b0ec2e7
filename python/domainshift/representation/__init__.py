"""Methods that learn new features."""
