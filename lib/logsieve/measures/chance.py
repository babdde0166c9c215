"""The mutual information that shuffled labels would show."""

import numpy as np

from logsieve.kernels.arrays import Floats, ratio

# Above this variance the hypergeometric law is smooth enough for quadrature, to about 1e-7.
_SMOOTH_VARIANCE = 400
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
# Each block is as wide as its widest law needs.
_BLOCK = 256


def expected_mi(level_events: Floats, class_events: Floats, class_weights: Floats) -> float:
    """These levels' share of E[MI] with both margins fixed (Vinh, Epps and Bailey, 2010).

    A level of a events holds a hypergeometric number n of a class's events. Each event weighs its
    class's mean weight, so the result is exact under negative sampling, and a row id scores its
    whole MI under any weights.
    """
    sizes, levels = np.unique(np.maximum(np.round(level_events), 1), return_counts=True)
    in_class = np.maximum(np.round(class_events), 1)
    total, weight = in_class.sum(), class_weights.sum()
    size, repeats = (np.repeat(v, len(in_class)) for v in (np.minimum(sizes, total), levels))
    drawn, class_weight = (np.tile(v, len(sizes)) for v in (in_class, class_weights))

    share = drawn / total
    variance = size * share * (1 - share) * (total - size) / (total - 1)
    order = np.argsort(variance)
    rough, smooth = np.split(order, [np.searchsorted(variance[order], _SMOOTH_VARIANCE)])
    expected = 0.0
    for places, law in ((rough, _exact_law), (smooth, _smooth_law)):
        for start in range(0, len(places), _BLOCK):
            at = places[start : start + _BLOCK, None]
            count, chance = law(size[at], drawn[at], total, variance[at])
            own = count * class_weight[at] / drawn[at]
            others = (size[at] - count) * (weight - class_weight[at]) / (total - drawn[at])
            lift = ratio(own * weight, (own + others) * class_weight[at])
            information = own * np.log(np.where(own > 0, lift, 1))
            expected += float((repeats[at] * chance * information).sum())
    return expected / float(weight)


def _exact_law(
    size: Floats, drawn: Floats, total: float, variance: Floats
) -> tuple[Floats, Floats]:
    """Every count within reach of the mean, and its chance, by the ratio of neighbouring terms."""
    reach = int(8 * np.sqrt(variance.max())) + 12
    least, most = np.maximum(size + drawn - total, 0), np.minimum(size, drawn)
    count = np.maximum(np.floor(size * drawn / total) - reach, least) + np.arange(2 * reach + 1)
    possible = count <= most
    step = (size - count + 1) * (drawn - count + 1), count * (total - size - drawn + count)
    log_step = np.log(np.where(possible & (count > least), ratio(*step), 1))
    log_chance = np.cumsum(log_step, axis=1)
    chance = np.exp(log_chance - log_chance.max(axis=1, keepdims=True)) * possible
    return np.minimum(count, most), chance / chance.sum(axis=1, keepdims=True)


def _smooth_law(
    size: Floats, drawn: Floats, total: float, variance: Floats
) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes, reweighted to match the skew."""
    spread = np.sqrt(variance)
    skew = (1 - 2 * drawn / total) * (total - 2 * size) / (total - 2) / spread
    chance = _NODE_WEIGHTS / _NODE_WEIGHTS.sum() * (1 + skew / 6 * (_NODES**3 - 3 * _NODES))
    return size * drawn / total + spread * _NODES, chance
