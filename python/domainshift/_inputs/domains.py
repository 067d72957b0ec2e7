"""Domain names: one a row, or one for all rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from domainshift._inputs.frames import has_column, pop_column, require_same_order
from domainshift._inputs.labels import UNLABELLED, factorize, read_codes
from domainshift._inputs.names import (
    listing,
    name_array,
    near_matches,
    plain_name,
    sorted_names,
    warn_of_near_duplicates,
)
from domainshift._inputs.slips import refuse_misspelt_target
from domainshift._inputs.types import Array, Column, Data, Integers, Mask, Name

SOURCE = "source"
_FEW_DOMAINS = 8


class MissingDomainError(ValueError):
    """A method needs rows of a domain that its `fit` was not given."""


class Domains(NamedTuple):
    """Sorted names, as plain Python values, and each row's position among them."""

    names: list[Any]
    codes: Integers

    def per_row(self) -> Array:
        return name_array(self.names)[self.codes]

    def rows_of(self, name: Name) -> Mask:
        return self.codes == (self.names.index(name) if name in self.names else -1)

    def groups(self) -> Iterator[Integers]:
        """The row numbers of each domain, in the order of the names."""
        if len(self.names) <= _FEW_DOMAINS:
            return ((self.codes == code).nonzero()[0] for code in range(len(self.names)))
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.names)))
        # NumPy sorts short integers in linear time.
        short = self.codes.astype(np.min_scalar_type(len(self.names)))
        return iter(np.split(np.argsort(short, kind="stable"), ends[:-1]))

    def take(self, rows: Array | slice) -> "Domains":
        """The domains of some rows, without the names that none of them has."""
        kept, codes = factorize(self.codes[rows])
        return Domains([self.names[code] for code in kept], codes)


def is_single_name(domains: Column) -> bool:
    """Whether this is None, or a scalar of any kind: text, a number, a date, an interval."""
    return not (hasattr(domains, "__array__") or pd.api.types.is_list_like(domains)) or isinstance(
        domains, np.generic
    )


def check_domains(
    domains: Column, n_rows: int, *, default: Name = SOURCE, name: str = "domains"
) -> Domains:
    """Code the domain of each row. Without `domains`, all rows are in `default`."""
    if isinstance(domains, Domains):
        return domains
    if is_single_name(domains):
        single = default if domains is None else domains
        if single is not None and not isinstance(single, str) and pd.isna(single):
            raise ValueError(f"{name} is NaN; every row needs the name of its domain.")
        return Domains([plain_name(single)], np.zeros(n_rows, np.int64))
    names, codes = read_codes(domains, n_rows, name)
    if len(codes) and codes[row := codes.argmin()] == UNLABELLED:
        raise ValueError(f"{name} is missing for row {row}; every row needs a domain.")
    plain = list(map(plain_name, names)) if names.dtype.kind in "mMO" else names.tolist()
    warn_of_near_duplicates(plain, name)
    return Domains(plain, codes)


def check_beside_rows(X: Data, y: Column, domains: Column) -> None:
    """Compare `X` with the arguments that give a value for each of its rows."""
    require_same_order(X=X, y=y, domains=domains)
    # One name for all rows that is also a column of `X` was most likely meant as that column.
    if isinstance(domains, str) and has_column(X, domains):
        raise ValueError(
            f"domains={domains!r} would put all rows in one domain of that name, but X has such a "
            f"column. Pass X[{domains!r}] as domains and drop it from X, or give a pipeline "
            f"domain_column={domains!r}."
        )


def find_target(names: Sequence[Any], target_domain: Name) -> int:
    """The target's position among the names, beside which there must be a source."""
    if target_domain not in names:
        refuse_misspelt_target(names, target_domain)
        raise MissingDomainError(
            f"No rows are in the target domain {target_domain!r}; the domains are "
            f"{listing(names)}. Name the target's rows in domains and set target_domain to that "
            "name (on the pipeline, if there is one), or pass X_target to a pipeline or predictor."
        )
    if len(names) == 1:
        raise ValueError(f"All rows are in the target domain {target_domain!r}; add source rows.")
    return list(names).index(target_domain)


def check_fitted_domains(
    estimator: Any, domains: Column, n_rows: int, *, default: Name | None = None
) -> Integers:
    """Each new row's position in `estimator.domains_`. Others are refused by name."""
    positions, given = _find_fitted(estimator, domains, n_rows, default)
    return np.array(positions)[given.codes]


def fitted_groups(
    estimator: Any, domains: Column, n_rows: int, *, default: Name | None = None
) -> Iterable[tuple[int, Integers | None]]:
    """Return each position in `domains_` that occurs, with its rows or None if it has them all."""
    positions, given = _find_fitted(estimator, domains, n_rows, default)
    return zip(positions, given.groups() if len(positions) > 1 else [None], strict=True)


def _find_fitted(
    estimator: Any, domains: Column, n_rows: int, default: Name | None
) -> tuple[list[int], Domains]:
    fitted, owner = list(estimator.domains_), type(estimator).__name__
    if domains is None and default is None:
        refuse_unnamed_rows(estimator)
    given = check_domains(domains, n_rows, default=default)
    position = {name: code for code, name in enumerate(fitted)}
    if unknown := [name for name in given.names if name not in position]:
        alike = near_matches(unknown[0], fitted)
        remedy = "Name one of those, or fit it again with rows from there."
        if alike:
            remedy = f"Did you mean {alike[0]!r}?"
        elif hasattr(estimator, "add_domain"):
            remedy = (
                f"Call add_domain(X, {unknown[0]!r}) with unlabelled rows from there (on the "
                "pipeline, if there is one), or fit it again with them."
            )
        raise MissingDomainError(
            f"{owner} was not fitted on the domain {listing(unknown)}; it knows "
            f"{listing(fitted)}. {remedy}"
        )
    return [position[name] for name in given.names], given


def refuse_unnamed_rows(estimator: Any) -> NoReturn:
    raise ValueError(
        f"{type(estimator).__name__} treats each domain differently, so pass domains= with one of "
        f"{listing(estimator.domains_)}, or with one name a row."
    )


def refuse_misspelt_domains(given: Domains, fitted: Sequence[Any]) -> None:
    """Refuse a misspelt name, which a method that takes unseen domains would take for one."""
    for name in set(given.names).difference(fitted):
        if alike := near_matches(name, fitted):
            raise ValueError(
                f"domains has {name!r}, which was not fitted on, but {alike[0]!r} was. Spell it "
                "the same, or give a new domain a name that is unlike it."
            )


def check_one_name(domain: Name, argument: str = "domain") -> Name:
    """The plain form of an argument that names one domain."""
    if domain is None or not is_single_name(domain):
        raise ValueError(f"{argument} must be the name of one domain; got {domain!r:.60}.")
    return check_domains(domain, 0, name=argument).names[0]


def check_new_domain(estimator: Any, domain: Name) -> tuple[Name, int]:
    """The name that `add_domain` is given, and where it belongs in `estimator.domains_`."""
    name, fitted = check_one_name(domain), list(estimator.domains_)
    if known := [name] if name in fitted else near_matches(name, fitted):
        raise ValueError(
            f"{type(estimator).__name__} already knows the domain {known[0]!r}, and add_domain "
            "changes no known one. Give the new rows a name that is unlike it, or fit again."
        )
    return name, sorted_names([*fitted, name]).index(name)


def read_domain_column(column: str | None, X: Data, domains: Column = None) -> tuple[Data, Column]:
    """Take the column out of `X` if it is there, with its names unless `domains` overrides them."""
    if column is None or not has_column(X, column):
        return X, domains
    check_beside_rows(X, None, domains)
    X, found = pop_column(X, column, "X")
    return X, found if domains is None else domains


def read_domain_columns(
    column: str | None, X: Data, domains: Column, X_target: Data, target: Name
) -> tuple[Data, Column, Data, Name]:
    """Take any domain column out of `X` and `X_target`, and read `domains` and `target` from it."""
    if column is None:
        return X, domains, X_target, target
    X, domains = (
        pop_column(X, column, "X") if domains is None else read_domain_column(column, X, domains)
    )
    X_target, found = read_domain_column(column, X_target)
    if found is not None and len(found):
        target, *others = check_domains(found, len(found), name=f"X_target[{column!r}]").names
        if others:
            raise ValueError(
                f"X_target must hold one domain, but it has {listing([target, *others])}."
            )
    return X, domains, X_target, target
