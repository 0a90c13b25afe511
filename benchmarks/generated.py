"""The generated detector alone, on videos that were encoded again. It needs an `ffmpeg` command.

Usage: python -m benchmarks.generated LABELS.csv [TREATMENT...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.robustness import summary
from deepsift.training.files import is_still
from deepsift.training.labels import read_labels
from deepsift.transforms import score_file

# Each ends in x264 at CRF 23. The lattice is sought in the middle of a frame, so the rest need not be encoded.
_MIDDLE = "crop='min(iw,1280)':'min(ih,1280)':'floor((iw-ow)/32)*16':'floor((ih-oh)/32)*16'"
FILTERS = {
    "reencoded": _MIDDLE,
    "cropped": f"crop=iw-6:ih-10:6:10,{_MIDDLE}",
    "enlarged": f"scale=trunc(iw*3/4)*2:-2,{_MIDDLE}",
    "doubled": f"scale=2*iw:2*ih,{_MIDDLE}",
    "shrunk": f"scale=trunc(iw*3/8)*2:-2,{_MIDDLE}",
    "between_bars": f"{_MIDDLE},split[a][b];[a]scale=32:18,scale=1280:1280[bars];[bars][b]overlay=(W-w)/2:(H-h)/2",
    "after_title": f"{_MIDDLE},tpad=start_duration=1.5:color=navy",
    "split_screen": "scale=360:-2,split[a][b];[a][b]hstack,split[c][d];[c][d]vstack",
}

if __name__ == "__main__":
    videos = [example for example in read_labels([Path(sys.argv[1])]) if not is_still(example.path)]
    for name in sys.argv[2:] or FILTERS:
        scanned = []
        with tempfile.TemporaryDirectory() as scratch:
            for example in videos:
                clip = Path(scratch, "clip.mp4")
                encoding = ["-an", "-vf", FILTERS[name], "-crf", "23", "-preset", "veryfast", "-threads", "1"]
                subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", example.path, *encoding, clip], check=True)
                scanned.append((example, score_file(clip, detectors=["generated"])))
        for line in summary(scanned):
            print(f"{name}, {line}", flush=True)
