"""One file for each family of methods. A file's `CASES` are found without being listed here."""
