"""How far apart domains are."""
