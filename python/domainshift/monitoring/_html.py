"""Pages that need no script and no other file, and in which users' text stays text."""

import html
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from domainshift._display import visible
from domainshift._inputs.names import abridged

_LONGEST_NAME = 80
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
# Okabe and Ito's colours, as in the plots. A state is always also told in words or by a shape.
_STYLE = """
:root{color-scheme:light;--ink:#1c2430;--soft:#55606e;--line:#d9dee5;--before:#aab3bf;
--steady:#00795a;--moved:#c77f00;--harmful:#c2410c;--unsure:#55606e;--after:#0072b2}
*{box-sizing:border-box;print-color-adjust:exact}
body{margin:0 auto;max-width:56rem;padding:1.5rem 1rem 3rem;background:#fff;color:var(--ink);
font:16px/1.5 system-ui,-apple-system,"Segoe UI",Roboto,"Liberation Sans",Arial,sans-serif;
overflow-wrap:anywhere}
h1{margin:0 0 .75rem;font-size:1rem;color:var(--soft)}
h2{margin:2rem 0 .5rem;font-size:1.25rem}h3{margin:0;font-size:1rem}p{margin:.4rem 0}
.note{color:var(--soft);font-size:.875rem}
.steady{--state:var(--steady);--tint:#e9f6f1}.moved{--state:var(--moved);--tint:#fdf4df}
.harmful{--state:var(--harmful);--tint:#fdece4}.unsure{--state:var(--unsure);--tint:#f0f2f5}
.verdict{padding:1rem 1.25rem;border-left:6px solid var(--state);border-radius:6px;
background:var(--tint)}.verdict h2{margin:0;font-size:1.45rem;line-height:1.25}
.tiles,.cards{display:grid;gap:.75rem;margin-top:.75rem}
.tiles{display:flex;flex-wrap:wrap}.tiles>div{flex:1 1 13rem}
.cards{grid-template-columns:repeat(auto-fill,minmax(min(19rem,100%),1fr))}
.tiles>div,.card{padding:.75rem 1rem;border:1px solid var(--line);border-radius:6px;
break-inside:avoid}.tiles b{display:block;font-size:1.6rem;line-height:1.3}
.tiles span{display:block}svg{display:block;width:100%;overflow:visible}
svg text{font-size:12px;fill:var(--soft)}
.key{display:inline-block;margin-right:1rem}
.key i{display:inline-block;width:.75em;height:.75em;margin-right:.35em;background:var(--state)}
.before{--state:var(--before)}.after{--state:var(--after)}
.key .steady{border-radius:50%}.key .moved{clip-path:polygon(50% 0,100% 100%,0 100%)}
.mark{fill:var(--state)}.mark.open{fill:#fff;stroke:var(--state);stroke-width:2}
.ends{display:flex;justify-content:space-between;gap:1rem}
.bar{margin-top:.45rem}.bar .ends{font-size:.875rem}.bar .ends span+span{white-space:nowrap}
.bar i{display:block;height:6px;margin-top:1px;background:var(--state)}
.chart{margin:1rem 0 1.5rem;break-inside:avoid}.plot{margin:.9rem 0 0 3.25rem}
.plot .ends{margin-top:.4rem}.plot .ends span+span{text-align:right}
.strip{margin-top:.35rem;font-size:.875rem}
.scroll{overflow-x:auto}table{border-collapse:collapse;font-size:.875rem}
.scroll>table{width:100%}
th,td{padding:.35rem .6rem .35rem 0;border-bottom:1px solid var(--line);text-align:left;
vertical-align:top;overflow-wrap:break-word}.batches td:first-child{min-width:6.5rem}
.batches td:is(:first-child,:last-child){overflow-wrap:anywhere}
.batches .key{margin:0;white-space:nowrap}
details{margin-top:1.5rem}summary{cursor:pointer;font-weight:600}
@media(max-width:34rem){.verdict h2{font-size:1.2rem}
.batches :is(td,th):is(:nth-child(2),:last-child){display:none}}
"""


class Markup(str):
    """Text that is HTML already. Anything else is escaped on its way into an element."""


def escaped(content: Any) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, list):
        return Markup("".join(map(escaped, content)))
    return Markup(html.escape(visible(str(content))))


def tag(name: str, *children: Any, **attributes: Any) -> Markup:
    """An element. `name` may end in classes, as in "p.note"; "_" in an attribute stands for "-"."""
    name, *classes = name.split(".")
    attributes = {"class": " ".join(classes), **attributes} if classes else attributes
    listed = "".join(f' {k.replace("_", "-")}="{escaped(v)}"' for k, v in attributes.items())
    return Markup(f"<{name}{listed}>{escaped(list(children))}</{name}>")


def short_name(name: Any) -> str:
    """Long names keep their end, where they often differ, and dates lose an empty time."""
    text = str(name) if isinstance(name, str) else str(name).removesuffix(" 00:00:00")
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"


def column_name(name: Any) -> str:
    return short_name(name) if isinstance(name, str) else f"column {short_name(name)}"


def column_list(names: Iterable[Any], most: int = 3) -> str:
    return abridged([column_name(name) for name in names], most)


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def verdict(state: str, headline: str, paragraphs: Iterable[Any]) -> Markup:
    return tag(f"section.verdict.{state}", tag("h2", headline), [tag("p", p) for p in paragraphs])


def tiles(entries: Iterable[tuple[str, str, str]]) -> Markup:
    """Key figures, each with a label above and a remark below."""
    cells = [
        tag("div", tag("span.note", label), tag("b", figure), tag("span.note", remark))
        for label, figure, remark in entries
    ]
    return tag("section.tiles", cells)


def key(state: str, text: str) -> Markup:
    return tag("span.key", tag(f"i.{state}"), text)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Markup:
    head = tag("thead", tag("tr", [tag("th", cell) for cell in header]))
    body = tag("tbody", [tag("tr", [tag("td", cell) for cell in row]) for row in rows])
    return tag("div.scroll", tag("table.batches", head, body))


def page(title: str, body: list[Any]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{tag('title', title)}<style>{_STYLE}</style></head>\n"
        f"{tag('body', tag('main', tag('h1', title), body))}</html>\n"
    )


def deliver(text: str, path: str | os.PathLike[str] | None) -> str | None:
    if path is None:
        return text
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be the name of a file, or None; got {path!r:.60}.")
    Path(path).write_text(text, encoding="utf-8")
    return None
