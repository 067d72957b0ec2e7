"""The linear solver and conjugate gradients."""
