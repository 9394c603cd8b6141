"""What the transformer's baselines work out on the host."""

from typing import Any

import numpy as np

LONGEST_SENTENCE = 500
# Padded lengths are rounded up to this, so that there are few shapes to compile and capture.
LENGTH_MULTIPLE = 16


def sinusoid_table(width: int) -> Any:
    columns = np.arange(width)
    angles = np.arange(LONGEST_SENTENCE + 1)[:, None] / 1e4 ** ((columns - columns % 2) / width)
    return np.where(columns % 2 == 0, np.sin(angles), np.cos(angles))


def places_of(lengths: Any, rows: int) -> dict[str, Any]:
    """Where sentences that lie end to end stand in a padded batch; nothing if they all have one length.

    An empty place shows row 0, and a row of no sentence reads place 0.
    """
    if (lengths * len(lengths) == rows).all():
        return {}
    length = -(-int(lengths.max()) // LENGTH_MULTIPLE) * LENGTH_MULTIPLE
    real = np.arange(length) < lengths[:, None]
    taken = np.flatnonzero(real)
    row_at = np.zeros(real.size, np.int64)
    row_at[taken] = np.arange(len(taken))
    # Attention over nothing would be NaN, so an empty sentence keeps one place; nothing reads its result.
    visible = real | (np.arange(length) == 0)
    return {"rows": row_at, "places": np.pad(taken, (0, rows - len(taken))), "mask": visible[:, None, None]}
