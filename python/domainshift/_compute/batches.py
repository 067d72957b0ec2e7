"""How many rows to work on at once, so that temporary arrays do not grow with the input."""

from domainshift._inputs.rows import row_slices

# Enough for matrix products to run at full speed: 32 MB of float64.
BATCH_VALUES = 1 << 22
# For NumPy's elementwise work, which is fastest on temporaries that stay in the cache.
CACHED_VALUES = 1 << 18


def row_batches(
    n_rows: int, width: int, *, at_least: int = 1, values: int = BATCH_VALUES
) -> list[slice]:
    """Runs of rows for which an array with `width` values a row holds about `values`."""
    return list(row_slices(n_rows, max(values // max(width, 1), at_least)))
