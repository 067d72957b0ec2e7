"""Choosing and blending methods of adaptation: candidates, the evidence on them, and a policy."""
