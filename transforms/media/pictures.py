"""Decoded frames as a viewer sees them: upright, square pixels, progressive, in SDR colours."""

import functools
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.media.values import Region, Size

_HDR = _PQ, _HLG = 16, 18  # transfer characteristics, ITU-T H.273
_WHITE_NITS = 203  # the reference white of ITU-R BT.2408
_KNEE = 0.7
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_MAX_PIXEL_ASPECT = 4
_GRID, _STEP = 16, 32  # of a part's start, which must be that of a chroma sample, and of its length
_SPARE_PIXELS = 4  # chroma is interpolated from its neighbours


class Display:
    """Applies one stream's pixel aspect and display matrix to its frames."""

    def __init__(self, pixel_aspect: Fraction | None, first: av.VideoFrame) -> None:
        believable = pixel_aspect and 1 / _MAX_PIXEL_ASPECT <= pixel_aspect <= _MAX_PIXEL_ASPECT
        self._pixel_aspect = pixel_aspect if pixel_aspect and believable else 1
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        across, down = (c, b) if self._transposed else (a, d)
        self._flips = tuple(axis for axis, sign in enumerate((down, across)) if sign < 0)

    def size(self, frame: av.VideoFrame) -> tuple[int, int]:
        width = self._squared_width(frame)
        return (frame.height, width) if self._transposed else (width, frame.height)

    def pixels(self, frame: av.VideoFrame, region: Region | None) -> Image:
        rows, columns = self._as_stored(region or (0, 0, *self.size(frame)), frame)
        if region and self._pixel_aspect == 1 and rows and columns:
            frame, rows, columns = _around(frame, rows, columns)
        pixels = _converted(frame, (self._squared_width(frame), frame.height), Interpolation.BILINEAR)
        return self._shown(pixels[rows.start : rows.stop, columns.start : columns.stop], frame)

    def shrunk(self, frame: av.VideoFrame, size: Size) -> Image:
        return self._shown(_converted(frame, size[::-1] if self._transposed else size, Interpolation.AREA), frame)

    def _shown(self, pixels: Array, frame: av.VideoFrame) -> Image:
        pixels = np.flip(pixels.swapaxes(0, 1) if self._transposed else pixels, self._flips)
        return _tone_mapped(pixels, frame.color_trc) if frame.color_trc in _HDR else np.ascontiguousarray(pixels)

    def _as_stored(self, region: Region, frame: av.VideoFrame) -> list[range]:
        """The rows and columns of a displayed region, before the frame is turned or mirrored."""
        (left, top, right, bottom), (width, height) = region, self.size(frame)
        spans = []
        for axis, (start, stop, size) in enumerate([(top, bottom, height), (left, right, width)]):
            stop = min(stop, size)
            spans.append(range(size - stop, size - start) if axis in self._flips else range(start, stop))
        return spans[::-1] if self._transposed else spans

    def _squared_width(self, frame: av.VideoFrame) -> int:
        return max(1, round(frame.width * self._pixel_aspect))


def _converted(frame: av.VideoFrame, size: Size, interpolation: Interpolation) -> Array:
    rgb = "rgb48le" if frame.color_trc in _HDR else "rgb24"
    return _reformatter(size).reformat(frame, *size, rgb, interpolation=interpolation, threads=1).to_ndarray()


@functools.lru_cache(8)
def _reformatter(_size: Size) -> VideoReformatter:
    """One for each size: setting one up costs ten times as much as converting a face."""
    return VideoReformatter()


def _around(frame: av.VideoFrame, rows: range, columns: range) -> tuple[av.VideoFrame, range, range]:
    """A part of the frame, not yet converted, that holds these rows and columns, and where they lie in it."""
    (top, height), (left, width) = _window(rows, frame.height), _window(columns, frame.width)
    graph = _cropper(frame.width, frame.height, frame.format.name, f"{width}:{height}:{left}:{top}")
    graph.vpush(frame)
    return graph.vpull(), range(rows.start - top, rows.stop - top), range(columns.start - left, columns.stop - left)


def _window(span: range, size: int) -> tuple[int, int]:
    """A start and a length. The length does not depend on the start, so it stays while a face moves."""
    start = max(0, span.start - _SPARE_PIXELS) // _GRID * _GRID
    return start, min(size - start, (len(span) // _STEP + 2) * _STEP)


@functools.lru_cache(4)
def _cropper(width: int, height: int, pixel_format: str, window: str) -> av.filter.Graph:
    graph = av.filter.Graph()
    source = graph.add_buffer(width=width, height=height, format=av.VideoFormat(pixel_format), time_base=Fraction(1))
    graph.link_nodes(source, graph.add("crop", f"{window}:exact=1"), graph.add("buffersink")).configure()
    return graph


def deinterlaced(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """The frames, with the combing taken out of those that are marked as interlaced."""
    graph, shape = None, None
    for frame in frames:
        if graph and shape != (frame.width, frame.height, frame.format.name):
            yield from _pass_through(graph, None)
            graph = None
        if graph is None and frame.interlaced_frame and min(frame.width, frame.height) >= 16:
            shape = (frame.width, frame.height, frame.format.name)
            graph = av.filter.Graph()
            source = graph.add_buffer(
                width=frame.width, height=frame.height, format=frame.format, time_base=frame.time_base
            )
            bwdif = graph.add("bwdif", "mode=send_frame:deint=interlaced")
            graph.link_nodes(source, bwdif, graph.add("buffersink")).configure()
        yield from _pass_through(graph, frame) if graph else [frame]
    if graph:
        yield from _pass_through(graph, None)


def _pass_through(graph: av.filter.Graph, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
    graph.vpush(frame)
    try:
        while True:
            yield graph.vpull()
    except (BlockingIOError, EOFError):
        return


def _tone_mapped(pixels: Array, transfer: int) -> Image:
    light = _linear_light(transfer)[pixels] @ _BT2020_TO_BT709.T
    above = (light - _KNEE).clip(min=0)
    light = light.clip(0, _KNEE) + (1 - _KNEE) * np.tanh(above / (1 - _KNEE))
    return np.asarray(255 * light ** (1 / 2.4) + 0.5, np.uint8, order="C")


@functools.cache
def _linear_light(transfer: int) -> Array:
    """Display light, with white at 1, for each 16-bit code value (ITU-R BT.2100)."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * ((root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578)
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2
    return np.asarray(nits / _WHITE_NITS, np.float32)
