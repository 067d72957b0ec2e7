"""Linear models that treat each source domain as an environment to do well in."""
