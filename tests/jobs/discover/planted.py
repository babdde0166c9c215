"""A log of clicks with planted histories, and a key's past in plain numpy to hold them to."""

import numpy as np
import pandas as pd
from scipy.special import expit

HOUR, DAY = 3_600, 86_400


class Past:
    """For each row, the rows of its key that were known strictly before it."""

    def __init__(self, key, now, known=None):
        self.now, known = np.asarray(now, float), np.asarray(now if known is None else known, float)
        self.key = pd.DataFrame(key).groupby(list(pd.DataFrame(key))).ngroup().to_numpy()
        self.order = np.lexsort((known, self.key))
        # Complex numbers sort by their real part first.
        self.events = (self.key + 1j * known)[self.order]
        self.end = self.events.searchsorted(self.key + 1j * self.now)
        self.first = self.events.real.searchsorted(self.key)

    def start(self, seconds=None, last=None):
        if seconds:
            return self.events.searchsorted(self.key + 1j * (self.now - seconds))
        return np.maximum(self.end - last, self.first) if last else self.first

    def sum(self, values, **window):
        sums = np.append(0, np.cumsum(np.nan_to_num(np.asarray(values, float))[self.order]))
        return sums[self.end] - sums[self.start(**window)]

    def rows(self, **window):
        return self.end - self.start(**window)

    def mean(self, values, **window):
        count = self.sum(pd.notna(values), **window)
        return self.sum(values, **window) / np.where(count > 0, count, np.nan)

    def gap(self):
        return np.where(self.end > self.first, self.now - self.events.imag[self.end - 1], np.nan)


def clicks(n=12_000, seed=0, idle=1):
    """Four things bear on a click that no column shows.

    An item's appeal drifts, a user likes some genres, a user who has just been here is tired, and
    a price counts against those that the user saw before. `idle` more categories mean nothing.
    """
    rng, users, days = np.random.default_rng(seed), n // 60, 20
    visits = rng.integers(0, n // 3, n)
    seconds = rng.uniform(0, days * DAY, n)[visits] + rng.exponential(600, n)
    user, item, genre = (
        rng.integers(0, users, n)[visits],
        rng.integers(0, 12, n),
        rng.integers(0, 4, n),
    )
    log = pd.DataFrame({"user_id": user, "item": item, "genre": genre, "ts": seconds.round()})
    log["price"] = rng.lognormal(rng.normal(3, 1, users)[user], 0.4).round(2)
    log = log.sort_values("ts", ignore_index=True)
    of_user, wave = Past(log.user_id, log.ts), rng.uniform(0, 2 * np.pi, 12)
    logit = 1.1 * np.sin(log.ts / DAY * 2 * np.pi / 6 + wave[log.item])
    logit += rng.normal(0, 1.1, (users, 4))[log.user_id, log.genre]
    logit -= 1.0 * (of_user.gap() < HOUR)
    logit -= 1.5 * np.nan_to_num(np.log(log.price / of_user.mean(log.price)))
    log = log.assign(
        **{f"idle{at}": rng.integers(0, 3 * 2**at, n).astype(str) for at in range(idle)},
        item="i" + log.item.astype(str),
        genre="g" + log.genre.astype(str),
        ts=pd.Timestamp("2024-05-01", tz="UTC") + pd.to_timedelta(log.ts, "s"),
        click=(rng.random(n) < expit(logit)).astype(int),
    )
    return log.astype({"ts": "datetime64[us, UTC]"})


# For each of those four, a pattern that the name of a feature which catches it matches.
PLANTED = {
    "an item's recent rate": r"^item_past_.*(\d[smhd]|last\d+)$",
    "a user's rate in a genre": r"^(user_id_genre|genre_user_id)_past_(rate|sum|\w+_residual)",
    "a user's last visit": r"^user_id_(since_last|past_(rows|\w+_distinct|price_sum)_\w*\d+[smh])",
    "a price against the user's past": r"^price_(over|minus)_user_id\w*_past_price_",
}
