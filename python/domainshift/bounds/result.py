"""What every bound returns."""

import textwrap
from dataclasses import dataclass, field
from html import escape
from typing import Any

from domainshift._display import without_mathematics
from domainshift._inputs.parameters import check_number


@dataclass(frozen=True, repr=False, eq=False)
class Bound:
    """An upper bound, as a sum of named terms. It prints as a table.

    Attributes
    ----------
    name : str
        What is bounded, and by which result.
    terms : dict of str to float
        The parts of the bound, by name.
    value : float
        The sum of the terms. It is not clipped.
    vacuous : bool
        Whether the value reaches `limit`, and so says nothing.
    delta : float or None
        The probability that the bound fails although its assumptions hold.
    details : dict
        What else was found or estimated on the way, such as the best weights.
    notes : tuple of str
        What the bound assumes.
    limit : float
        The most that the bounded quantity can be anyway: 1 for an error rate.

    Examples
    --------
    >>> import domainshift as ds
    >>> bound = ds.bounds.binomial(n_errors=10, n_samples=100)
    >>> bound
    Target error (binomial), with probability 95%
      observed error  0.1000
      sampling        0.0637
      ----------------------
      bound           0.1637
    n_errors = 10, n_samples = 100
    >>> round(float(bound), 3), bound.vacuous
    (0.164, False)
    """

    name: str
    terms: dict[str, float]
    delta: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    limit: float = 1.0

    @property
    def value(self) -> float:
        return float(sum(self.terms.values()))

    @property
    def vacuous(self) -> bool:
        return not self.value < self.limit

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        rows = self._rows()
        left, right = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [f"  {label:<{left}}  {number:>{right}}" for label, number in rows]
        lines.insert(-1, "  " + "-" * (left + 2 + right))
        remarks = [textwrap.fill(remark, 88) for remark in self._remarks()]
        return "\n".join([self._title(), *lines, *remarks])

    def _repr_html_(self) -> str:
        cells = [
            f'<td style="text-align:left">{escape(a)}</td><td>{b}</td>' for a, b in self._rows()
        ]
        body = "".join(f"<tr>{row}</tr>" for row in cells[:-1])
        remarks = "".join(f"<p><small>{escape(remark)}</small></p>" for remark in self._remarks())
        return without_mathematics(
            f"<p><b>{escape(self._title())}</b></p>"
            f'<table style="text-align:right">{body}'
            f'<tr style="font-weight:bold">{cells[-1]}</tr></table>{remarks}'
        )

    def _title(self) -> str:
        if self.delta is None:
            return self.name
        return f"{self.name}, with probability {100 * (1 - self.delta):.10g}%"

    def _rows(self) -> list[tuple[str, str]]:
        total = "bound (vacuous)" if self.vacuous else "bound"
        return [(name, f"{x:.4f}") for name, x in [*self.terms.items(), (total, self.value)]]

    def _remarks(self) -> list[str]:
        details = ", ".join(f"{name} = {_short(value)}" for name, value in self.details.items())
        return [details, *self.notes] if details else list(self.notes)


def _short(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_short(item)}" for key, item in value.items()) + "}"
    return f"{value:.4g}" if isinstance(value, float) else repr(value)


def check_delta(delta: object) -> float:
    return check_number("delta", delta, above=0, below=1)


def check_error(name: str, error: object) -> float:
    return check_number(name, error, at_least=0, at_most=1)
