"""Methods that share a model between the source and a few labelled target rows."""
