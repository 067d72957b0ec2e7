"""Features that several methods share."""
