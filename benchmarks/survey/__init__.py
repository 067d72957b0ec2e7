"""Every public call on every kind of input, beside its plain equivalent."""
