"""Small logs with known stories, for the page to tell."""

import numpy as np
from scipy.special import expit


def clicks(rows=30_000, seed=3):
    """`old` knows the position, `new` also the age, `other` only the age, and `bad` nothing."""
    rng = np.random.default_rng(seed)
    app = rng.random(rows) < 0.4
    # Top banners lose within both sites and apps, but are mostly shown on sites, which click more.
    banner = np.where(rng.random(rows) < np.where(app, 0.1, 0.7), "top", "side")
    position, age = rng.integers(1, 9, rows), rng.uniform(18, 70, rows)
    by_age = 1.4 * ((age - 44) / 26) ** 2
    known = -0.9 - 0.2 * position - 1.6 * app - 0.3 * (banner == "top")
    y = rng.random(rows) < expit(known + by_age)
    return {
        "y": y.astype(int),
        "channel": np.where(app, "app", "site"),
        "banner": banner,
        "position": position,
        "age": np.where(rng.random(rows) < 0.05, np.nan, age),
        "slot": position * 10,
        "dwell": y * rng.exponential(30, rows),
        "dice": rng.integers(1, 7, rows),
        "old": expit(known + 0.5),
        "new": expit(known + by_age),
        "other": expit(by_age - 2.8),
        "bad": rng.random(rows) / 4,
    }


MODELS = ["old", "new", "other", "bad"]
