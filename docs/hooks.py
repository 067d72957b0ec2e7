"""Adds the docstrings to the site's api.md, which stays a plain list in the repository."""

import re

ENTRY = re.compile(r"^- `[^:]+:", re.MULTILINE)
NAME = re.compile(r"`([\w.]+)`")


def on_page_markdown(markdown, page, **_):
    """Link each listed name to its docstring, and append those."""
    if page.file.src_uri != "api.md":
        return markdown
    names = NAME.findall("".join(ENTRY.findall(markdown)))
    linked = ENTRY.sub(lambda entry: NAME.sub(r"[`\1`][domainshift.\1]", entry[0]), markdown)
    docstrings = (f"::: domainshift.{name}" for name in sorted(names, key=str.lower))
    return "\n\n".join([linked, "## All names", *docstrings])


def on_page_content(html, **_):
    """Drop the marks of numpydoc's citations, which Markdown does not know."""
    return re.sub(r"\.\. (?=\[\d+\])|(?<=\[\d\])_", "", html)
