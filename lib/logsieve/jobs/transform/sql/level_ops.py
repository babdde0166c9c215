"""The ops on levels that need no vocabulary, in SQL."""

from __future__ import annotations

from collections.abc import Sequence

from logsieve.jobs.transform.sql.number_ops import Op, Params
from logsieve.jobs.transform.sql.query import Query, text

# Spark's `hash` seeds each argument with the hash of the one before, and this one's is 0.
_HASHES_TO_ZERO = -1_693_959_553
_MIXERS = (0x85EBCA6B, 0xC2B2AE35)


def _one_hot(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    [level], known = values, ", ".join(map(text, params["levels"]))
    place = query.let(f"array_position(array({known}), {level})" if known else f"0 * hash({level})")
    wanted = [*range(1, len(params["levels"]) + 1), *[0] * (params["top"] is not None)]
    return [f"tinyint({level} is not null and {place} = {index})" for index in wanted]


def _hierarchical(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    [level], whole = values, params["prefixes"]
    if ends := [int(end) for end in params["lengths"]]:
        starts = [0] * len(ends) if whole else [0, *ends[:-1]]
        return [
            f"if(length({level}) >= {end}, substring({level}, {start + 1}, {end - start}), null)"
            for start, end in zip(starts, ends, strict=True)
        ]
    separator = params["separator"]
    pattern = text("".join(f"\\x{{{ord(character):x}}}" for character in separator))
    parts = query.let(f"array_remove(split({level}, {pattern}), '')")
    return [
        f"if(size({parts}) >= {depth}, "
        f"array_join(slice({parts}, {1 if whole else depth}, {depth if whole else 1}), "
        f"{text(separator)}), null)"
        for depth in range(1, params["depth"] + 1)
    ]


def _cross(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    """Spelled as the screen spells its crosses, so that different combinations stay apart."""
    missing, parts = "(missing)", []
    for level in values:
        for special in ("\\", "×", missing, "~"):
            escaped = "\\" + special
            level = f"replace({level}, {text(special)}, {text(escaped)})"
        parts.append(f"coalesce({level}, {text(missing)})")
    return [f"concat_ws({text(' × ')}, {', '.join(parts)})"]


def _hash(query: Query, params: Params, values: Sequence[str]) -> list[str]:
    """MurmurHash3 with seed 0, as scikit-learn's FeatureHasher and most serving code have it.

    Spark's own differs in the last 1 to 3 bytes. So it hashes the whole words, its final mix is
    undone, and the rest is added here.
    """

    def times(word: str, factor: int) -> str:
        # As a signed 32-bit factor it cannot overflow a long, which ANSI mode would refuse.
        return query.let(f"({word} * {factor - 2**32 * (factor >= 2**31)}L) & 4294967295")

    def xor_shifted(word: str, *shifts: int) -> str:
        return "(" + " ^ ".join([word, *(f"shiftright({word}, {by})" for by in shifts)]) + ")"

    data = query.let(f"binary({values[0]})")
    whole = query.let(f"length({data}) & -4")
    word = query.let(f"hash({_HASHES_TO_ZERO}, substring({data}, 1, {whole})) & 4294967295")
    word = times(xor_shifted(word, 16), pow(_MIXERS[1], -1, 2**32))
    word = times(xor_shifted(word, 13, 26), pow(_MIXERS[0], -1, 2**32))

    rest = query.let(f"bigint(conv(rpad(hex(substring({data}, {whole} + 1)), 6, '0'), 16, 10))")
    swapped = f"(shiftright({rest}, 16) | ({rest} & 65280) | shiftleft({rest} & 255, 16))"
    rest = times(swapped, 0xCC9E2D51)
    rest = times(f"((shiftleft({rest}, 15) | shiftright({rest}, 17)) & 4294967295)", 0x1B873593)

    word = query.let(f"{xor_shifted(word, 16)} ^ {whole} ^ {rest} ^ length({data})")
    word = times(xor_shifted(times(xor_shifted(word, 16), _MIXERS[0]), 13), _MIXERS[1])
    word = query.let(xor_shifted(word, 16))
    return [f"int(least({word}, 4294967296 - {word}) % {int(params['buckets'])})"]


LEVEL_OPS: dict[str, Op] = {
    "one_hot": _one_hot,
    "hierarchical": _hierarchical,
    "cross": _cross,
    "hash": _hash,
}
