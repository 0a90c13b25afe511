"""Splits that keep every group on one side."""

import hashlib
from collections.abc import Sequence

from deepsift.training.labels import Example


def split(examples: Sequence[Example], share: float, seed: int) -> tuple[list[Example], list[Example]]:
    """The examples to learn from, and those of about `share` of the groups, held out.

    A group's side depends on its name alone, so it stays there when other files are added.
    """
    sides: tuple[list[Example], list[Example]] = ([], [])
    for example in examples:
        digest = hashlib.sha256(f"{seed}:{example.group}".encode()).digest()
        sides[int.from_bytes(digest[:4]) < share * 2**32].append(example)
    return sides
