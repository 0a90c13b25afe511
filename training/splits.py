"""Splits that keep every group on one side."""

import hashlib
from collections.abc import Sequence

from deepsift.training.labels import Example


def split(examples: Sequence[Example], share: float, seed: int) -> tuple[list[Example], list[Example]]:
    """The examples to learn from, and those of about `share` of the groups, held out.

    A group's side depends on its name, so it stays there when other files are added. Only among a
    handful of groups does the boundary move, to leave neither side empty.
    """
    places = [int.from_bytes(hashlib.sha256(f"{seed}:{e.group}".encode()).digest()[:4]) for e in examples]
    boundary = min(max(share * 2**32, min(places) + 1), max(places))
    sides: tuple[list[Example], list[Example]] = ([], [])
    for example, place in zip(examples, places, strict=True):
        sides[place < boundary].append(example)
    return sides
