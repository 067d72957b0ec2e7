"""Choosing a method of adaptation without the target's labels."""
