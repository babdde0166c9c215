"""Which spellings are one class, and which of two classes is the positive one."""

import numpy as np

from logsieve.columns.spelling import number_text

TRUTHS = {"yes": 1, "y": 1, "true": 1, "t": 1, "no": 0, "n": 0, "false": 0, "f": 0}
_NEGATIONS = ("no ", "no_", "no-", "not ", "not_", "not-", "non-", "non_")


def class_key(name: str) -> str:
    """The same for all spellings of one class, as a label or as a prediction."""
    lowered = name.strip().casefold()
    if lowered in ("yes", "true", "no", "false"):
        return str(TRUTHS[lowered])
    _, number, word = sort_key(lowered, as_truth=False)
    return word or number_text(number)


def sort_key(name: str, as_truth: bool) -> tuple[int, float, str]:
    """Numbers by value, then words such as no_click, then other words."""
    lowered = name.casefold()
    if as_truth and lowered in TRUTHS:
        return (0, TRUTHS[lowered], "")
    try:
        number = float(lowered)
    except ValueError:
        number = np.nan
    if not np.isfinite(number):
        return (1 if lowered.startswith(_NEGATIONS) else 2, 0, lowered)
    # 007 and 7 stay two classes, while 1.0 and +1 are 1.
    plain = lowered.removeprefix("+").removesuffix(".0") == number_text(number)
    return (0, number, "" if plain else lowered)
