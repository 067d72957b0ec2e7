"""The speed table. Each module here with a `cases()` function adds its rows."""
