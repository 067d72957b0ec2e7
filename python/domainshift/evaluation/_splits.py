"""Which rows a model learns from, which it sees of the target, and which it is scored on."""

from typing import Any, NamedTuple

import numpy as np
from pandas.api.types import is_list_like

from domainshift._inputs.labels import factorize
from domainshift._inputs.names import listing, plain_name
from domainshift._inputs.parameters import check_choice, check_count, check_flag, check_seed
from domainshift._inputs.stacking import Stack
from domainshift._inputs.types import Array, Integers, Name, Seed
from domainshift._models.folds import copies_among, folds_in_turn
from domainshift._models.repeats import first_of_each

NO_ROWS: Integers = np.zeros(0, np.int64)
_RANDOM_REPEATS = 10


class Split(NamedTuple):
    """Row numbers. `labelled` and `unlabelled` are what the model sees of `domain`."""

    domain: Name
    repeat: int
    train: Integers
    labelled: Integers
    unlabelled: Integers
    test: Integers
    source: Name = None


class Protocol(NamedTuple):
    """What a model may see of the held-out domain."""

    n_labelled: int
    shows_unlabelled: bool
    scores_fresh_rows: bool
    n_repeats: int

    @property
    def shows_target(self) -> bool:
        return self.shows_unlabelled or self.n_labelled > 0


def check_protocol(
    protocol: object, n_repeats: object, score_on: object = "seen", also_unlabelled: object = False
) -> Protocol:
    is_named = isinstance(protocol, str) and protocol in ("unseen", "unlabelled")
    k = 0 if is_named else check_count("protocol", protocol, otherwise="'unseen' or 'unlabelled'")
    if check_flag("also_unlabelled", also_unlabelled) and protocol == "unseen":
        raise ValueError("also_unlabelled needs a number of labelled rows as the protocol.")
    shows_unlabelled = protocol == "unlabelled" or bool(also_unlabelled)
    is_fresh = check_choice("score_on", score_on, ("seen", "fresh")) == "fresh" and shows_unlabelled
    if n_repeats is None:
        n_repeats = _RANDOM_REPEATS if k or is_fresh else 1
    return Protocol(k, shows_unlabelled, is_fresh, check_count("n_repeats", n_repeats))


def labelled_domains(rows: Stack) -> list[Any]:
    return rows.domains.take(rows.labelled).names


def domain_splits(
    rows: Stack,
    protocol: Protocol,
    random_state: Seed,
    *,
    pairs: bool = False,
    targets: Any = None,
    groups: Integers | None = None,
    order: list[Any] | None = None,
) -> list[Split]:
    """Hold out each labelled domain in turn. Domains without labels are only ever trained on.

    With an `order` of all domains, each is predicted from those before it.
    """
    names, labelled = labelled_domains(rows), rows.labelled
    if len(names) < 2:
        raise ValueError(
            f"domains must name two or more domains with labels; got {listing(names) or 'none'}. "
            "Give one name a row."
        )
    if tuples := [name for name in names if isinstance(name, tuple)]:
        raise ValueError(f"domains has names such as {tuples[0]!r}. Join their parts into text.")
    check_flag("pairs", pairs)
    names = names if order is None else [name for name in order if name in names]
    allowed = names if order is None else names[1:]
    wanted = allowed if targets is None else list(targets) if is_list_like(targets) else [targets]
    wanted = list(map(plain_name, wanted))
    if not wanted or any(name not in allowed for name in wanted):
        which = "" if order is None else ", which have labelled domains before them"
        raise ValueError(f"targets must be among {listing(allowed)}{which}; got {targets!r}.")
    splits = []
    for name, rng in zip(names, check_seed(random_state).spawn(len(names)), strict=True):
        if name not in wanted:
            continue
        inside = rows.domains.rows_of(name)
        known, unknown = np.flatnonzero(inside & labelled), np.flatnonzero(inside & ~labelled)
        draws = [_draw(known, unknown, protocol, rng, groups) for _ in range(protocol.n_repeats)]
        barred = [name] if order is None else order[order.index(name) :]
        usable = np.array([other not in barred for other in rows.domains.names])[rows.domains.codes]
        for source in [other for other in names if other not in barred] if pairs else [None]:
            train = np.flatnonzero(rows.domains.rows_of(source) if pairs else usable)
            is_new = np.ones(len(inside), bool)
            if groups is not None:
                is_new = ~np.isin(groups, groups[train[labelled[train]]])
            if not is_new[known].any():
                raise ValueError(
                    f"Every group of the domain {name!r} also has labelled rows in the training "
                    "domains, so no row of it is new. To score known groups in a new domain, give "
                    "a group another name in each domain."
                )
            for i, (shown, seen, test) in enumerate(draws):
                splits.append(Split(name, i, train, shown, seen, test[is_new[test]], source))
    if not any(len(split.test) for split in splits):
        raise ValueError(
            f"protocol={protocol.n_labelled} leaves no labelled row to score in any held-out "
            "domain, outside the groups shown. Show the models fewer."
        )
    return splits


def _draw(
    known: Integers,
    unknown: Integers,
    protocol: Protocol,
    rng: np.random.Generator,
    groups: Integers | None,
) -> tuple[Integers, Integers, Integers]:
    """Draw one split. It is not stratified, since that would reveal the domain's class mix."""
    labelled, rest = np.split(rng.permutation(known), [protocol.n_labelled])
    seen, test = np.split(rest, [len(rest) // 2]) if protocol.scores_fresh_rows else (rest, rest)
    if groups is not None:  # No row is scored whose group the model was shown as something else.
        if protocol.scores_fresh_rows:
            firsts = first_of_each(rest, groups)
            is_seen = np.isin(groups[rest], groups[firsts[: len(firsts) // 2]])
            seen, test = rest[is_seen], rest[~is_seen]
        test = test[~np.isin(groups[test], groups[labelled])]
    unlabelled = np.union1d(seen, unknown) if protocol.shows_unlabelled else NO_ROWS
    return np.sort(labelled), unlabelled, np.sort(test)


def row_folds(
    rows: Stack,
    among: Integers,
    n_folds: int,
    classes: bool,
    random_state: Seed,
    groups: Integers | None = None,
) -> list[Integers]:
    """Split labelled rows into folds, each with its share of every domain and class."""
    labels: Array = np.asarray(rows.y)[among]
    keys = check_seed(random_state).random(len(among))
    strata = factorize(labels)[1] if classes else np.zeros(len(among))
    # Groups and copies stay together, or a model would be scored on what it has seen.
    records = copies_among(rows.take(among).X) if groups is None else factorize(groups[among])[1]
    order = first_of_each(np.lexsort((keys, strata, rows.domains.codes[among])), records)
    folds = folds_in_turn(order, n_folds, records)
    return [among[folds == fold] for fold in range(min(n_folds, len(order)))]
