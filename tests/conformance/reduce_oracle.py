"""Reductions and their stored states in exact fractions, and data that is hard to reduce."""

import math
import struct
from collections import Counter
from fractions import Fraction

import gpujob
import numpy as np
import pytest
from support import oracle
from support.memory import bits_of, from_bits
from support.oracle import FLOATS, INTEGERS

SUMS = ("sum", "mean")
EXTREMES = ("min", "max", "absmax", "argmin", "argmax")
OPS = (*SUMS, "var", "std", "norm", *EXTREMES)
PAIR_OPS = ("dot", "sqdist", "dist", "maxdiff")


class Empty(ArithmeticError):
    """There are too few values for a result."""


def widest(type):
    return "f64" if type in FLOATS else "i64" if type[0] == "i" else "u64"


def result_type(op, type):
    if op == "sum":
        return widest(type)
    if op in ("min", "max", "absmax"):
        return "u" + type[1:] if op == "absmax" and type[0] == "i" else type
    return "i64" if op in EXTREMES else "f64"


def square_root(square):
    """The root to 200 bits or more, and half a bit if it goes on: it rounds as the root would."""
    scale = 2**200 * square.denominator
    scaled = square * scale * scale
    whole = math.isqrt(int(scaled))
    return (whole + Fraction(whole * whole != scaled, 2)) / scale


class Exact:
    """The exact reductions of an array. The work follows the number of distinct values."""

    def __init__(self, array, type, skip_nan=False):
        self.type = type
        found = np.unique(bits_of(array).ravel(), return_index=True, return_counts=True)
        self.all = [
            (oracle.decode(bits, type), index, count)
            for bits, index, count in zip(*(each.tolist() for each in found), strict=True)
        ]
        self.kept = [entry for entry in self.all if not (skip_nan and oracle.is_nan(entry[0]))]

    def count(self, holds=lambda value: True):
        return sum(count for value, _, count in self.kept if holds(value))

    def power_sum(self, power):
        """Of the finite values."""
        finite = (entry for entry in self.kept if oracle.is_finite(entry[0]))
        return sum((Fraction(value) ** power * count for value, _, count in finite), Fraction(0))

    def sum(self):
        if all(oracle.is_finite(value) for value, _, _ in self.kept) and self.count(bool):
            return self.power_sum(1)
        return oracle.exact_sum(value for value, _, _ in self.kept)

    def extreme(self, op):
        if not self.kept:
            raise Empty
        nans = [entry for entry in self.kept if oracle.is_nan(entry[0])]
        in_order = sorted(nans or self.kept, key=lambda entry: entry[1])
        if op == "absmax":
            return math.nan if nans else max(abs(value) for value, _, _ in in_order)
        choose = min if op.endswith("min") else max
        best = in_order[0] if nans else choose(in_order, key=lambda entry: oracle.order(entry[0]))
        return best[1] if op.startswith("arg") else best[0]

    def value(self, op, ddof=0):
        if op in EXTREMES:
            return self.extreme(op)
        if self.count(oracle.is_nan):
            return math.nan
        if op == "sum":
            return self.sum()
        count = self.count()
        infinite = count > self.count(oracle.is_finite)
        if op == "norm":
            return math.inf if infinite else square_root(self.power_sum(2))
        if count <= ddof:
            raise Empty
        if op == "mean":
            return self.sum() / count
        if infinite:
            return math.nan
        variance = (self.power_sum(2) - self.power_sum(1) ** 2 / count) / (count - ddof)
        return variance if op == "var" else square_root(variance)

    def bits(self, op, to=None, ddof=0, **rounding):
        to = to or result_type(op, self.type)
        return oracle.encode(self.value(op, ddof), to, **rounding).bits

    def stats(self, ddof=0):
        """The eight words of a stats result."""
        self.kept = self.all
        total, nans = self.count(), self.count(oracle.is_nan)
        self.kept = [entry for entry in self.all if oracle.is_finite(entry[0])]
        finite, nan = self.count(), FLOATS["f64"].nan
        return [
            *(total, nans, total - nans - finite, self.count(lambda value: value == 0)),
            *(self.bits(op, widest(self.type)) if finite else 0 for op in ("min", "max")),
            self.bits("mean") if finite else nan,
            self.bits("std", ddof=ddof) if finite > ddof else nan,
        ]


def joint_type(a, b):
    return next(type for type in ("f64", "i64", "u64") if type in (widest(a), widest(b)))


def sign_or_itself(value):
    """All that matters of a finite value beside one that is not."""
    return float((value > 0) - (value < 0)) if oracle.is_finite(value) else value


class ExactPairs:
    """The exact reductions of two arrays. The work follows the number of distinct pairs."""

    def __init__(self, a, a_type, b, b_type, skip_nan=False):
        self.type, self.skip_nan = joint_type(a_type, b_type), skip_nan
        counts = Counter(zip(bits_of(a).ravel().tolist(), bits_of(b).ravel().tolist(), strict=True))
        self.pairs = [
            (oracle.decode(x, a_type), oracle.decode(y, b_type), count)
            for (x, y), count in counts.items()
        ]

    def terms(self, op):
        """Each distinct pair's product or distance, and how often it occurs."""
        for x, y, count in self.pairs:
            exactly = Fraction if oracle.is_finite(x) and oracle.is_finite(y) else sign_or_itself
            term = exactly(x) * exactly(y) if op == "dot" else abs(exactly(x) - exactly(y))
            if not (self.skip_nan and oracle.is_nan(term)):
                yield term * term if op in ("sqdist", "dist") else term, count

    def value(self, op):
        terms = list(self.terms(op))
        if specials := [term for term, _ in terms if not oracle.is_finite(term)]:
            return sum(specials)
        if op == "maxdiff":
            return max((term for term, _ in terms), default=0)
        total = sum((term * count for term, count in terms), Fraction(0))
        return square_root(total) if op == "dist" else total

    def result_type(self, op):
        return "f64" if self.type == "f64" or op == "dist" else self.type if op == "dot" else "u64"

    def bits(self, op, to, **rounding):
        return oracle.encode(self.value(op), to, **rounding).bits


def check(client, op, operand, exact, **options):
    """Runs a whole reduction and compares its bits, or its failure, with the oracle's."""
    context = f"{op} of {exact.type} {options}"
    rounding = {name: value for name, value in options.items() if name != "skip_nan"}
    try:
        expected = exact.bits(op, **rounding)
    except (Empty, oracle.DoesNotFit) as failure:
        with pytest.raises(gpujob.Error) as caught:
            client.reduce(operand, op, **options)
        status = "empty" if isinstance(failure, Empty) else "does_not_fit"
        assert caught.value.status == status, context
    else:
        assert hex(bits_of(client.reduce(operand, op, **options))) == hex(expected), context


def stats_words(client, operand, **options):
    return client.reduce(operand, "stats", out=np.zeros(8, np.uint64), **options).tolist()


def stored_limbs(value, unit, count):
    whole, limbs = int(value * 2**unit), []
    for _ in range(count):
        limbs.append((whole + 2**31) % 2**32 - 2**31)
        whole = (whole - limbs[-1]) >> 32
    return struct.pack(f"<{count}i", *limbs)


def stored_state(op, exact):
    """A sum's or a var's state, built from the description in docs/reductions.md."""

    sightings = (
        oracle.is_nan,
        lambda value: value == math.inf,
        lambda value: value == -math.inf,
        lambda value: isinstance(value, Fraction),
    )
    flags = sum(bool(exact.count(holds)) << bit for bit, holds in enumerate(sightings))
    family, type = {"sum": 1, "var": 3}[op], 1 + oracle.TYPES.index(exact.type)
    count = exact.count() - exact.count(oracle.is_nan)
    body = b"GJRS" + struct.pack("<4BQ", 1, family, type, flags, count)
    body += stored_limbs(exact.power_sum(1), 1088, 68)
    if op == "var":
        body += stored_limbs(exact.power_sum(2), 2176, 134)
    return with_checksum(body)


def with_checksum(body):
    checksum = 0
    for (word,) in struct.iter_unpack("<Q", body):
        checksum = (checksum ^ word) * 0x9E3779B97F4A7C15 % 2**64
        checksum ^= checksum >> 32
    return body + struct.pack("<Q", checksum)


def array_of(values, type):
    return from_bits(
        [oracle.encode(value, type, overflow="saturate").bits for value in values], type
    )


def sample(random, type, kind, shape, distinct=40):
    """An array drawn from a few values, which keeps the oracle quick.

    "usual" floats lie within a few binades, "wide" ones anywhere, and "rough" ones include NaN,
    infinities and zeros of both signs. Integers take any value, and "usual" ones a small one.
    """
    width = oracle.width(type)
    pool = random.integers(0, 2**width, distinct, dtype=np.uint64).tolist()
    if kind == "usual":
        pool = bits_of(array_of(random.normal(0, 20, distinct).tolist(), type)).tolist()
    elif kind == "wide":
        pool = [bits for bits in pool if oracle.is_finite(oracle.decode(bits, type))]
    elif type in FLOATS:
        format = FLOATS[type]
        edges = [0, 1, format.largest, format.infinity or 0, format.nan]
        pool += edges + [bits | format.sign for bits in edges]
    elif type in INTEGERS:
        pool += [0, *(limit % 2**width for limit in INTEGERS[type])]
    return from_bits(pool, type)[random.integers(0, len(pool), shape)]
