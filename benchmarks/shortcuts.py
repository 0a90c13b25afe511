"""Whether the scores of genuine uploads follow properties that say nothing of forgery.

Usage: python -m benchmarks.shortcuts LABELS.csv RESULTS, with the results of `deepsift evaluate` on those labels.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import signal, stats

from deepsift.training.files import read_sound
from deepsift.training.labels import read_labels
from deepsift.transforms import read_results
from deepsift.transforms.common.record import Record, from_table
from deepsift.transforms.media.values import SAMPLE_RATE


def of_picture(record: Record) -> dict[str, float]:
    seconds, pixels = record.analyzed_seconds or 1, (record.width or 1) * (record.height or 1)
    return {
        "length": seconds,
        "face size": max((face.box.height for face in record.faces), default=0),
        "bits a pixel": record.size_bytes / seconds / pixels,
    }


def of_sound(record: Record) -> dict[str, float]:
    samples = read_sound(Path(record.uri))
    hertz, power = signal.welch(samples, SAMPLE_RATE)
    return {
        "length": len(samples),
        "leading silence": min(span.start_seconds for span in record.spans if span.branch == "speech"),
        "loudness": float(samples.std()),
        "bandwidth": float(hertz[np.searchsorted(np.cumsum(power), 0.999 * power.sum())]),
    }


if __name__ == "__main__":
    records = {record.uri: record for record in from_table(read_results(sys.argv[2]))}
    examples = read_labels([Path(sys.argv[1])])
    for branch, describe in (("face", of_picture), ("speech", of_sound), ("lip", of_picture)):
        genuine = [records[str(example.path)] for example in examples if not example.is_fake_in(branch)]
        judged = [record for record in genuine if record.branch_score(branch) is not None]
        scores, properties = [record.branch_score(branch) for record in judged], list(map(describe, judged))
        shown = (
            f"{name} {stats.spearmanr(scores, [each[name] for each in properties]).statistic:+.2f}"
            for name in properties[0]
        )
        print(f"{branch}, rank correlation over {len(judged)} genuine: {', '.join(shown)}")
