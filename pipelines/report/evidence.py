"""Pictures for a reviewer, made from the original upload: a scan stores none."""

import base64
import functools
from dataclasses import dataclass, field
from typing import Any

import cv2

from deepsift.pipelines.report.deciding import deciding_span
from deepsift.pipelines.report.original import OriginalLostError, original_of
from deepsift.serving.bundle import Bundle
from deepsift.transforms.common.arrays import Image
from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.record import MediaType, Record
from deepsift.transforms.detectors.evidence import Case, fitted
from deepsift.transforms.detectors.interface import known_detectors
from deepsift.transforms.media.decoder import Decoder, Media
from deepsift.transforms.verdicts.policy import Policy
from deepsift.transforms.work import model_versions

_STILL_PIXELS = 1600


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str  # a data: URI
    heat: str | None = None
    clean: str | None = None


@dataclass
class Evidence:
    pictures: dict[str, list[Picture]] = field(default_factory=dict)  # by detector
    note: str | None = None
    still: str | None = None  # the whole of an upload that is one picture


class Illustrator:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._decoder = bundle, Decoder()
        self._policy, self._versions = Policy.from_json(bundle.policy), model_versions(bundle)
        self._network = functools.cache(self._load_network)

    def illustrate(self, record: Record, *, with_still: bool = False) -> Evidence:
        try:
            upload = original_of(record)
            has_weights = record.model_version in self._versions
            pictures, still = {}, None
            with upload.open() as file:
                if with_still and record.media_type == MediaType.IMAGE:
                    with self._decoder.open(file) as media:
                        media.first_frame()
                        still = _data_uri(fitted(media.pixels(), _STILL_PIXELS))
                for detector in (entry.branch for entry in record.scores if entry.branch in known_detectors()):
                    with self._decoder.open(file) as media:
                        pictures[detector] = self._pictures(record, detector, media, has_weights)
        except OriginalLostError as error:
            return Evidence(note=f"{error}, so there are no pictures.")
        except (UploadError, OSError) as error:
            return Evidence(note=f"The original cannot be read, so there are no pictures: {error}")
        return Evidence(
            pictures,
            None if has_weights else "Other models scored this upload, so nothing is marked in red. See --models.",
            still,
        )

    def _pictures(self, record: Record, detector: str, media: Media, has_weights: bool) -> list[Picture]:
        if (deciding := deciding_span(record, detector, self._policy)) is None:
            return []
        case = Case(record, *deciding, media, self._network if has_weights else None)
        return [
            Picture(
                figure.caption,
                _data_uri(figure.image),
                *(None if other is None else _data_uri(other) for other in (figure.heat, figure.clean)),
            )
            for figure in known_detectors()[detector].figures(case)
        ]

    def _load_network(self, name: str) -> Any:
        from deepsift.serving.networks.catalogue import to_main_network

        return to_main_network(self._bundle.weights[name]).requires_grad_(False)


def _data_uri(image: Image) -> str:
    return (
        "data:image/jpeg;base64,"
        + base64.b64encode(cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()).decode()
    )
