"""How many edited copies are found, how many sources and unrelated uploads are taken for copies, and what it costs.

Usage: python -m benchmarks.copies LABELS.csv --cache FOLDER [--sample N] [--unrelated LABELS.csv] [--entries N]

A genuine upload in a forgery's group is its source. No upload of --unrelated may be a copy of one of another group.
No flagged segments are given, so every part of a forgery must match. Empty the cache when fingerprints change.
"""

import argparse
import collections
import functools
import hashlib
import random
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from benchmarks.edits import EDITS, Clip
from deepsift.training.files import shared_decoder
from deepsift.training.labels import Example, read_labels
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.common.timing import StageTimes
from deepsift.transforms.detectors.analysis import media_type_of
from deepsift.transforms.fingerprints.comparison import Match, compare
from deepsift.transforms.fingerprints.fingerprinter import Fingerprinter
from deepsift.transforms.fingerprints.index import Index, search_keys
from deepsift.transforms.perception.faces.finder import FaceFinder
from deepsift.transforms.perception.scenes import scenes
from tests import media


def fingerprint(path: Path, *, thorough: bool = False) -> bytes:
    """From the frames that a scan would decode, without its detectors."""
    fingerprinter = Fingerprinter()
    with shared_decoder().open_path(path) as upload:
        for sound in upload.sounds():
            fingerprinter.on_sound(sound, 0)
        if upload.header.video_tracks:
            if in_bursts := upload.header.can_skip and not thorough:
                upload.rewind(0, in_bursts=True)
            finder = FaceFinder(Limits().faces, is_still=upload.header.is_still)
            for scene in scenes(upload, 0, finder, StageTimes(), in_bursts=in_bursts):
                fingerprinter.on_frame(scene)
    return fingerprinter.finish() or b""


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def _file(self, path: Path, ending: str, write: Callable[[Path], object]) -> Path:
        file = self._folder / f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}.{ending}"
        if not file.exists():
            write(partial := self._folder / "partial")
            partial.rename(file)
        return file

    def fingerprint(self, path: Path, *, thorough: bool = False) -> bytes:
        ending = "thorough.fingerprint" if thorough else "fingerprint"
        return self._file(
            path, ending, lambda file: file.write_bytes(fingerprint(path, thorough=thorough))
        ).read_bytes()

    def media_type(self, path: Path) -> str:
        def write(file: Path) -> None:
            with shared_decoder().open_path(path) as upload:
                file.write_text(media_type_of(upload.header))

        return self._file(path, "type", write).read_text()

    def edited(self, path: Path, edit: str) -> Path:
        change = EDITS[self.media_type(path)][edit]
        return self._file(path, edit, lambda file: change(_clip(path), _filler()).write(file))


_clip = functools.lru_cache(1)(Clip.read)


@functools.cache
def _filler() -> Clip:
    return Clip(list(media.pattern()), media.melody())


def crowded(keys: Sequence[bytes], entries: int) -> list[bytes]:
    """Filled up with made-up uploads: keys of the real ones, shuffled, with three bits in eight flipped."""
    rng, pool = np.random.default_rng(0), np.frombuffer(b"".join(keys), np.uint8).reshape(-1, 5)
    made = list(keys)
    while len(made) < entries:
        drawn = pool[rng.integers(len(pool), size=(min(1000, entries - len(made)), 96))]
        noise = rng.integers(256, size=(3, *drawn.shape), dtype=np.uint8)
        made += (row.tobytes() for row in drawn ^ noise[0] & (noise[1] | noise[2]))
    return made


def measured(
    examples: list[Example], unrelated: list[Example], cache: Cache, sample: int, entries: int
) -> Iterator[str]:
    forgeries = [example for example in examples if example.is_fake]
    sources = {example.group: example.path for example in examples if not example.is_fake}
    known = [cache.fingerprint(forgery.path, thorough=True) for forgery in forgeries]
    known += [cache.fingerprint(example.path) for example in unrelated]
    keys = crowded([search_keys(one) for one in known], entries)
    tracemalloc.start()
    started, index = time.process_time(), Index(keys)
    megabytes = (tracemalloc.get_traced_memory()[1] + sum(map(len, keys))) / 1e6
    tracemalloc.stop()
    yield f"{len(keys)} entries: built in {time.process_time() - started:.1f} s, {megabytes:.0f} MB with their keys"

    def found(path: Path, position: int) -> Match | None:
        """As in a scan, where what only resembles a forgery gets a thorough look."""
        match = None
        for thorough in (False, True):
            query = cache.fingerprint(path, thorough=thorough)
            match = compare(query, known[position]) if position in dict(index.candidates(query)) else match
            if not match or match.is_copy or cache.media_type(forgeries[position].path) != "video":
                break
        return match

    counts: dict[tuple[str, str], collections.Counter[str]] = collections.defaultdict(collections.Counter)
    taken: collections.Counter[str] = collections.Counter()
    for position, forgery in enumerate(forgeries):
        kind = cache.media_type(forgery.path)
        taken[kind] += 1
        if source := sources.get(forgery.group):
            match, reverse = found(source, position), compare(known[position], cache.fingerprint(source))
            outcomes = {"flagged": bool(match and match.is_copy), "cleared": bool(reverse and reverse.is_covered)}
            counts[kind, f"sources of {forgery.method}"].update(tried=1, matched=int(bool(match)), **outcomes)
        for edit in EDITS[kind] if taken[kind] <= sample else ():
            match = found(cache.edited(forgery.path, edit), position)
            counts[kind, edit].update(tried=1, matched=int(bool(match)), found=int(bool(match and match.is_copy)))
    for (kind, name), count in sorted(counts.items()):
        yield f"{kind}, {name}: {', '.join(f'{outcome} {int(number)}' for outcome, number in count.items())}"

    groups, seconds = [example.group for example in forgeries + unrelated], []
    count = collections.Counter(tried=len(unrelated), matched=0, flagged=0, made_up_candidates=0)
    for group, query in list(zip(groups, known, strict=True))[len(forgeries) :]:
        started, candidates = time.process_time(), [position for position, _ in index.candidates(query)]
        others = [position for position in candidates if position < len(known) and groups[position] != group]
        matches = [match for position in others if (match := compare(query, known[position]))]
        seconds.append(time.process_time() - started)
        count.update(
            matched=int(bool(matches)), flagged=int(any(match.is_copy or match.is_covered for match in matches))
        )
        count.update(made_up_candidates=sum(position >= len(known) for position in candidates))
    if unrelated:
        yield f"unrelated: {dict(count)}, in {1000 * statistics.mean(seconds):.1f} ms each"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--sample", type=int, default=40, help="how many forgeries of each media type are edited")
    parser.add_argument("--unrelated", type=Path, action="append", default=[])
    parser.add_argument("--entries", type=int, default=100_000)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    examples = read_labels([options.labels])
    random.Random(0).shuffle(examples)
    unrelated = read_labels(options.unrelated) if options.unrelated else []
    for line in measured(examples, unrelated, Cache(options.cache), options.sample, options.entries):
        print(line, flush=True)
