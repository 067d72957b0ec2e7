"""What goes with one block of rows: its name in errors, and its part of `y` and `domains`."""

from domainshift._inputs.containers import refuse_lazy_frame
from domainshift._inputs.domains import is_single_name
from domainshift._inputs.rows import count_rows, take_rows
from domainshift._inputs.types import Column


def require_one_per_row(columns: dict[str, Column], n_rows: int) -> None:
    for name, column in columns.items():
        refuse_lazy_frame(column, name)
        if not is_single_name(column) and count_rows(column) != n_rows:
            raise ValueError(
                f"{name} has {count_rows(column)} values for {n_rows} rows; give one a row."
            )


def column_part(column: Column, rows: slice) -> Column:
    return column if is_single_name(column) else take_rows(column, rows)


def block_name(first_row: int, name: str = "X") -> str:
    """What to call a block in an error, so that the row it names can be found."""
    return f"{name}[{first_row}:]" if first_row else name
