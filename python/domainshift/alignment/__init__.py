"""Methods that move domains onto each other."""
