"""Telling the columns that name rows or subjects from those that describe them."""

import re

import numpy as np

from domainshift._inputs.types import Floats, Integers, Name

# With fewer distinct values than this, a column is never taken for an identifier or for prose.
MANY = 20
# With fewer groups on a side, no test of whole groups could find anything.
FEWEST_GROUPS = 5
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z]I[dD]$")
_SUBJECT = re.compile(
    r"(?i)(subj|subject|patient|participant|person|individual|respondent|volunteer|donor|animal"
    r"|user|customer|client|member|student|employee|household|speaker|writer)"
    r"[\W_]*(id|uuid|no|nr|num|number|code|key|name)?[\W_]*"
)


def holds_codes(name: Name) -> bool:
    """Whether a column's name says that its numbers are labels and not amounts."""
    return isinstance(name, str) and bool(_IDENTIFIER.search(name) or _SUBJECT.fullmatch(name))


def names_rows(codes: Integers) -> bool:
    """Whether nearly every row has a value of its own. Missing ones have the code -1."""
    return codes.max() >= MANY and codes.max() + 1 > 0.9 * np.sum(codes >= 0)


def names_subjects(name: Name, codes: Integers, n_source: int) -> bool:
    """Whether the column names those whom the rows come from, and the two sides have others.

    Subjects whose rows fall on both sides alike do the tests no harm.
    """
    if not holds_codes(name):
        return False
    sides = codes[:n_source], codes[n_source:]
    counts = [np.bincount(side[side >= 0], minlength=codes.max() + 1) for side in sides]
    if min(map(np.count_nonzero, counts)) < FEWEST_GROUPS:
        return False
    pairs = list(zip(counts, counts[::-1], strict=True))
    unseen = np.array([own[other == 0].sum() / own.sum() for own, other in pairs])
    if _SUBJECT.fullmatch(str(name)):
        # By chance, as many rows are new to a sample as are alone in it (Good and Turing).
        by_chance = np.array([np.sum(other == 1) / other.sum() for _, other in pairs])
        return bool((unseen > by_chance + 0.1).any())
    return bool(codes.max() >= MANY and (unseen > 0.9).all())


def counts_rows(parts: list[Floats]) -> bool:
    """Whether these are whole numbers that run without repeats."""
    pooled = np.concatenate(parts)
    if not (np.isfinite(pooled) & (pooled == np.round(pooled))).all():
        return False
    if any(len(part) <= MANY or len(np.unique(part)) < len(part) for part in parts):
        return False
    return all(np.ptp(part) < 1.5 * len(part) for part in parts) or np.ptp(pooled) < len(pooled)
