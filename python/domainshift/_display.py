"""Users' names in terminals, notebooks and figures, where they must stay plain text."""


def visible(text: str) -> str:
    """The text with anything that could drive a terminal, or break an SVG file, spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.split("\n")))


def without_mathematics(html: str) -> str:
    """Keep a notebook from reading the dollar signs in escaped HTML as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
