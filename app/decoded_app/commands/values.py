"""Parsers for the values of options."""

import argparse
import re


def channel_counts(text: str) -> tuple[int, ...]:
    counts: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,3})(?:-([0-9]{1,3}))?\s*", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
            raise argparse.ArgumentTypeError(f"expected M as in 4, 2-8 or 3,4,6, not {text!r}")
        counts += range(int(match[1]), int(match[2] or match[1]) + 1)
    return tuple(sorted(set(counts)))


def words(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, not {text!r}")
    return int(text)
