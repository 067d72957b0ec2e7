"""The only place that checks `X`, codes `y` and `domains`, and stacks source and target rows."""
