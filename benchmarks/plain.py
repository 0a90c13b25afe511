"""The baselines: a bare decode, and a scan as it would be written with the stock libraries."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import timm
import torch
from facenet_pytorch import MTCNN
from PIL import Image as Pillow

from deepsift.serving.networks.catalogue import to_network
from deepsift.serving.networks.whisper import WHISPER_BASE, WhisperFeatures
from deepsift.serving.pretrained import download
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.detectors.face.samples import CLOSE_UP_EVERY
from deepsift.transforms.detectors.face.views import CLOSE_UP_FROM_PIXELS, CLOSE_UP_SHARE
from deepsift.transforms.detectors.generated.appearance import VIEW_SIZE
from deepsift.transforms.detectors.generated.lattice import Spectrum, native_lattice, resized_lattice
from deepsift.transforms.detectors.generated.layers import FrameSums, is_due, window_of
from deepsift.transforms.detectors.generated.patches import patches_of
from deepsift.transforms.detectors.lip.flicker import flicker_logits
from deepsift.transforms.detectors.lip.judge import MouthView
from deepsift.transforms.detectors.speech.finder import CombFinder
from deepsift.transforms.detectors.speech.spectrogram import spectrogram_image
from deepsift.transforms.media.lazy_image import part_of
from deepsift.transforms.media.values import SAMPLE_RATE, Sound
from deepsift.transforms.perception.faces.crops import Square
from deepsift.transforms.perception.faces.locate import follow_face
from deepsift.transforms.perception.speech.phonemes import find_phones
from deepsift.transforms.perception.speech.windows import MIN_SECONDS, speech_windows

_TRANSFORMER_EVERY = 6  # two crops in twelve
_MOUTH_CROPS_PER_WINDOW = 20  # four frames for each of five visemes
_SPAN_SECONDS = 4
_STILL_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp"}


def bare_decode(path: Path) -> None:
    if path.suffix.lower() in _STILL_SUFFIXES:
        Pillow.open(path).load()
        return
    with av.open(str(path)) as container:
        for stream in container.streams:
            stream.codec_context.thread_count = 1
        for packet in container.demux():
            packet.decode()


class PlainScan:
    """The same networks in eager torch, behind stock MTCNN, on frames that are all converted to RGB."""

    def __init__(self) -> None:
        self._networks = {name: to_network(weights) for name, weights in load_bundle().weights.items()}
        self._siglip = timm.create_model("vit_base_patch16_siglip_224", num_classes=0).eval()  # only its time counts
        self._whisper, self._mtcnn = WhisperFeatures(download(WHISPER_BASE)).eval(), MTCNN(keep_all=True)

    @torch.no_grad()
    def __call__(self, path: Path) -> None:
        is_still = path.suffix.lower() in _STILL_SUFFIXES
        windows = 0 if is_still else self._hear(path)
        frames = [(0.0, np.asarray(Pillow.open(path).convert("RGB")))] if is_still else _frames(path)
        faces, close_ups, mouths, sums = [], [], [], FrameSums()
        landmarks: Array | None = None
        views = 0
        for number, (seconds, image) in enumerate(frames):
            if is_due(number, len(sums)) and (window := window_of(image.shape, is_still=is_still)):
                sums.add(cv2.cvtColor(part_of(image, window), cv2.COLOR_RGB2GRAY), number)
            if number % 10 == 0 and (squares := [_square(box) for box in self._detect(image)]):
                faces += [square.cut(image, 224) for square in squares]
                if number % (10 * CLOSE_UP_EVERY) == 0:
                    large = [square for square in squares if square.side >= CLOSE_UP_FROM_PIXELS]
                    close_ups += [replace(s, side=CLOSE_UP_SHARE * s.side).cut(image, 224) for s in large]
                landmarks = squares[0].points_in_picture(_BOX_AS_LANDMARKS, 2)
            if windows and landmarks is not None and (landmarks := follow_face(image, landmarks)) is not None:
                mouths.append(MouthView.of(seconds, image, landmarks))
            if seconds >= views * _SPAN_SECONDS:
                view = cv2.resize(image, VIEW_SIZE, interpolation=cv2.INTER_AREA)
                views += len(self._siglip(torch.tensor(view).permute(2, 0, 1)[None] / 127.5 - 1))
            if is_still and (patches := patches_of(image)):
                self._encode("generated_transformer", patches)
        if sums and (spectra := [Spectrum(layer) for layer in sums.layers()]):
            native_lattice(spectra)
            resized_lattice(spectra)
        for crops, every in ((faces, _TRANSFORMER_EVERY), (close_ups, _TRANSFORMER_EVERY // CLOSE_UP_EVERY)):
            if crops:
                self._networks["face_track"](self._encode("face_encoder", crops)[None])
                self._encode("face_transformer", crops[::every])
        if mouths:
            self._encode("mouth_encoder", [view.crop for view in mouths[: windows * _MOUTH_CROPS_PER_WINDOW]])
            flicker_logits(np.array([view.seconds for view in mouths]), [view.grey for view in mouths])

    def _hear(self, path: Path) -> int:
        resampler, parts = av.AudioResampler("flt", "mono", SAMPLE_RATE), [np.empty(0, np.float32)]
        with av.open(str(path)) as container, contextlib.suppress(IndexError):  # no sound
            parts += [part.to_ndarray()[0] for frame in container.decode(audio=0) for part in resampler.resample(frame)]
            has_video = bool(container.streams.video)
        sound, finder = Sound(0.0, np.concatenate(parts)), CombFinder()
        finder.add_sound(sound)
        windows = [window for window in speech_windows([sound]) if window.spoken_seconds >= MIN_SECONDS]
        for window in windows:
            finder.add_speech(window)
            self._networks["speech_probe"](self._whisper(torch.tensor(window.samples)[None])[0])
            self._networks["speech_cnn"](torch.tensor(spectrogram_image(window.samples))[None])
            self._networks["speech_texture"](torch.tensor(window.samples)[None])
            if has_video:
                find_phones(window)
        for stretch in finder.take_rest():
            stretch.combs()
            stretch.short_combs()
        return len(windows)

    def _detect(self, image: Image) -> list[Array]:
        shrink = max(1.0, min(image.shape[:2]) / 270)
        small = cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        boxes, chances = self._mtcnn.detect(small)
        found = [] if boxes is None else zip(boxes.astype(float), chances, strict=True)
        return [shrink * box for box, chance in found if chance >= 0.9]

    def _encode(self, name: str, crops: list[Image]) -> torch.Tensor:
        return torch.cat([self._networks[name](batch) for batch in torch.tensor(np.stack(crops)).split(4)])


_BOX_AS_LANDMARKS = np.repeat([[-0.5, 0.5], [1.5, 0.5]], 234, axis=0)  # a level line, which starts the mesh off


def _frames(path: Path) -> Iterator[tuple[float, Image]]:
    with av.open(str(path)) as container:
        for stream in container.streams.video[:1]:
            stream.codec_context.thread_count = 1
            for frame in container.decode(stream):
                yield frame.time, frame.to_ndarray(format="rgb24", threads=1)


def _square(box: Array) -> Square:
    return Square((box[:2] + box[2:]) / 2, float((box[2:] - box[:2]).max()), 0.0)
