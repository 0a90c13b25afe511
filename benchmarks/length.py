"""Peak memory, CPU time and verdict for one minute and for ten minutes of a repeated clip.

Usage: python -m benchmarks.length [CLIP [MINUTES...]]
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import SAMPLE, join, scan, seconds_of
from benchmarks.plain import bare_decode
from deepsift.transforms import read_results

if __name__ == "__main__":
    clip = Path(sys.argv[1]) if sys.argv[1:] else SAMPLE
    with tempfile.TemporaryDirectory() as scratch:
        for minutes in [int(given) for given in sys.argv[2:]] or (1, 10):
            video = join([clip] * round(60 * minutes / seconds_of(clip)), Path(scratch, f"{minutes}.mkv"))
            cost, started = scan(video), time.process_time()
            bare_decode(video)
            bare = time.process_time() - started
            (row,) = read_results(f"{video}-results-1").to_pylist()
            print(
                f"{row['analyzed_seconds']:.0f} s of {row['width']}×{row['height']}: {row['verdict']}, "
                f"{cost.cpu_seconds:.0f} s of CPU time ({bare:.0f} to decode), peak {cost.peak_megabytes:.0f} MB",
                flush=True,
            )
