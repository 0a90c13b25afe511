"""Decoded frames as a viewer sees them: upright, square pixels, progressive, in SDR colours."""

import functools
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.media.values import Region

_PQ, _HLG = 16, 18  # transfer characteristics, ITU-T H.273
_WHITE_NITS = 203  # the reference white of ITU-R BT.2408
_KNEE = 0.7
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_MAX_PIXEL_ASPECT = 4


class Display:
    """Applies one stream's pixel aspect and display matrix to its frames."""

    def __init__(self, pixel_aspect: Fraction | None, first: av.VideoFrame) -> None:
        believable = pixel_aspect and 1 / _MAX_PIXEL_ASPECT <= pixel_aspect <= _MAX_PIXEL_ASPECT
        self._pixel_aspect = pixel_aspect if pixel_aspect and believable else 1
        self._reformatter = VideoReformatter()
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        across, down = (c, b) if self._transposed else (a, d)
        self._flips = tuple(axis for axis, sign in enumerate((down, across)) if sign < 0)

    def size(self, frame: av.VideoFrame) -> tuple[int, int]:
        width = self._squared_width(frame)
        return (frame.height, width) if self._transposed else (width, frame.height)

    def pixels(self, frame: av.VideoFrame, region: Region | None) -> Image:
        is_hdr = frame.color_trc in (_PQ, _HLG)
        pixels = self._reformatter.reformat(
            frame, width=self._squared_width(frame), format="rgb48le" if is_hdr else "rgb24", threads=1
        ).to_ndarray()
        pixels = np.flip(pixels.swapaxes(0, 1) if self._transposed else pixels, self._flips)
        if region:
            left, top, right, bottom = region
            pixels = pixels[top:bottom, left:right]
        return _tone_mapped(pixels, frame.color_trc) if is_hdr else np.ascontiguousarray(pixels)

    def _squared_width(self, frame: av.VideoFrame) -> int:
        return max(1, round(frame.width * self._pixel_aspect))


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
