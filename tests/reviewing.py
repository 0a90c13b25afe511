"""A review server on chosen rows, and uploads for it to show."""

import csv
import io
import re

import numpy as np
import pytest
from PIL import Image

from deepsift.pipelines.review.app import create_app
from deepsift.pipelines.review.index import Index
from deepsift.transforms.common.record import Box, FacePosition, FaceTrack
from deepsift.transforms.results.decisions import read_decisions
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources.upload import Upload
from tests import media
from tests.records import bundle_with, spans
from tests.records import judged as row

MARKUP = '"><img src=x onerror=alert(1)>{{ 7*7 }}'
BUNDLE = bundle_with(2.5)


def row_of(path, logit, **columns):
    return row(path.name, logit, uri=str(path), source_version=Upload.at(str(path)).version, **columns)


class Server:
    def __init__(self, folder, rows=(), **options):
        self.output = f"{folder}/results"
        self.index = Index(self.output)
        self.add(*rows)
        self.app = create_app(self.output, self.index, BUNDLE, **options)
        self.client = self.app.test_client()
        self.get = self.client.get

    def add(self, *rows):
        write_records(self.output, list(rows))
        self.index.refresh()

    def keys(self, **query):
        return re.findall(r'data-key="(.*?)"', self.get("/items", query_string=query).json["list"])

    def decide(self, key, decision, *, headers=None, **more):
        entry = {"decision": decision, "note": "", "untouched": [], "in_sample": False}
        seen = {} if "seen" in more else {"seen": self.get(f"/items/{key}").json["seen"]}
        return self.client.post(f"/items/{key}/decision", json=entry | seen | more, headers=headers)

    def decisions(self):
        return [(entry["uri"], entry["decision"]) for entry in read_decisions(self.output).to_pylist()]

    def next(self, window="", **query):
        return self.client.post("/next", query_string=query, headers={"X-Window": window}).json["key"]

    def figures(self):
        return " ".join(re.sub("<.*?>", " ", self.get("/figures").text).split())

    def lines(self, name):
        return list(csv.DictReader(io.StringIO(self.get(f"/{name}.csv").data.decode("utf-8-sig"))))


@pytest.fixture(scope="module")
def uploads(tmp_path_factory):
    """Rows of a clip that no browser plays, whose brightness is its time, of a plain one, a still and a sound."""
    folder, sound = tmp_path_factory.mktemp("uploads"), np.concatenate([media.silence(16), media.tone(4)])
    frames = [np.full((48, 64, 3), 2 * number, np.uint8) for number in range(100)]
    old = media.write(folder / "old.avi", frames, sound, video="mpeg4", audio="mp2", fps=5)
    plain = media.write(folder / "plain.mp4", frames, sound, fps=5)
    Image.fromarray(media.portrait()).save(still := folder / "still.tiff")
    video = {"media_type": "video", "duration_seconds": 20, "width": 64, "height": 48, "content_sha256": None}
    video |= {"spans": spans("face", [0, 0, 0, 9, 30], 0), "faces": [FaceTrack(10, 20, Box(16, 12, 32, 24))]}
    video["face_positions"] = [FacePosition(0, 10, Box(0, 12, 32, 24)), FacePosition(0, 20, Box(32, 12, 32, 24))]
    return [
        row_of(old, 0, video_codec="mpeg4", audio_codec="mp2", **video),
        row_of(plain, 0, video_codec="h264", audio_codec="aac", **video),
        row_of(still, 0, media_type="image", width=256, height=256, spans=[]),
        row_of(
            media.write(folder / "voice.wmv", None, sound, audio="wmav2"), 0, audio_codec="wmav2", duration_seconds=20
        ),
    ]
