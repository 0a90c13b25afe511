"""Decoded frames as a viewer sees them: cropped, upright, square pixels, progressive, in SDR colours."""

import functools
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from numpy.typing import DTypeLike

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.media.orientation import Orientation
from deepsift.transforms.media.values import MAX_PIXEL_ASPECT, Crop, Region, Size

_HDR = _PQ, _HLG = 16, 18  # transfer characteristics, ITU-T H.273
_BT709, _BT2020 = 1, 9  # matrix coefficients, from the same
_MATRICES_OF_SWSCALE = {0, _BT709, 2, 4, 5, 6, 7, _BT2020}
_YCGCO = {8, 16, 17}
_NEAR_BT2020 = {10, 13, 14}  # constant luminance and ICtCp
_WHITE_NITS = 203  # the reference white of ITU-R BT.2408
_KNEE = 0.7
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_LUMA_IN_BYTES = {"yuv420p", "yuvj420p"}  # the common formats whose first plane needs no converting
_GRID, _STEP = 16, 32  # of a part's start, which must be that of a chroma sample, and of its length
_SPARE_PIXELS = 4  # chroma is interpolated from its neighbours
_STRIP_ROWS = 64


class Display:
    """Applies one stream's crop, pixel aspect and display matrix to frames of the size of `first`."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction | None, crop: Crop) -> None:
        believable = pixel_aspect and 1 / MAX_PIXEL_ASPECT <= pixel_aspect <= MAX_PIXEL_ASPECT
        self._pixel_aspect = pixel_aspect if pixel_aspect and believable else 1
        matrix = first.side_data.get("DISPLAYMATRIX")
        self._orientation = Orientation.of_matrix(bytes(matrix)) if matrix else Orientation()
        self.coded_size = first.width, first.height
        width, height = first.width - crop.left - crop.right, first.height - crop.top - crop.bottom
        self._crop_window = None
        if any(crop) and min(width, height) > 0:
            self._crop_window = f"{width}:{height}:{crop.left}:{crop.top}"
        else:
            width, height = self.coded_size
        self._squared_size = max(1, round(width * self._pixel_aspect)), height
        self.size = self._orientation.turned(self._squared_size)

    def pixels(self, frame: av.VideoFrame, region: Region | None) -> Image:
        frame, size = self._visible(frame), self._squared_size
        rows, columns = self._orientation.as_stored(region, self.size)
        if region and self._pixel_aspect == 1 and rows and columns:
            frame, rows, columns = _around(frame, rows, columns)
            size = frame.width, frame.height
        pixels = _converted(frame, size, Interpolation.BILINEAR)
        return self._shown(pixels[rows.start : rows.stop, columns.start : columns.stop], frame)

    def luma(self, frame: av.VideoFrame, region: Region) -> Image:
        """On the stream's own curve. It may be a view of the frame."""
        frame = self._visible(frame)
        if frame.format.name not in _LUMA_IN_BYTES or frame.planes[0].line_size < 0 or self._pixel_aspect != 1:
            frame = _reformatted(frame, self._squared_size, "gray", Interpolation.BILINEAR)
        plane, (rows, columns) = frame.planes[0], self._orientation.as_stored(region, self.size)
        luma = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)  # type: ignore[call-overload]
        return self._orientation.upright(luma[rows.start : rows.stop, columns.start : columns.stop])

    def shrunk(self, frame: av.VideoFrame, size: Size) -> Image:
        return self._shown(_converted(self._visible(frame), self._orientation.turned(size), Interpolation.AREA), frame)

    def _visible(self, frame: av.VideoFrame) -> av.VideoFrame:
        return _cropped(frame, self._crop_window) if self._crop_window else frame

    def _shown(self, pixels: Array, frame: av.VideoFrame) -> Image:
        pixels = self._orientation.upright(pixels)
        if frame.color_trc in _HDR:
            return _in_strips(functools.partial(_tone_mapped, transfer=frame.color_trc), pixels, np.uint8)
        return np.ascontiguousarray(pixels)


def _in_strips(convert: Callable[[Array], Array], pixels: Array, dtype: DTypeLike) -> Array:
    """Floating-point copies of a whole frame of 4K would pass the decoder's memory limit."""
    converted = np.empty(pixels.shape, dtype)
    for top in range(0, len(pixels), _STRIP_ROWS):
        converted[top : top + _STRIP_ROWS] = convert(pixels[top : top + _STRIP_ROWS])
    return converted


def _converted(frame: av.VideoFrame, size: Size, interpolation: Interpolation) -> Array:
    is_hdr = frame.color_trc in _HDR
    if _is_ycgco(frame):
        planes = _reformatted(frame, size, "yuv444p16le", interpolation).to_ndarray()
        is_full_range, dtype = frame.color_range == ColorRange.JPEG, np.uint16 if is_hdr else np.uint8
        return _in_strips(lambda strip: _from_ycgco(strip, is_full_range, dtype), planes, dtype)
    return _reformatted(frame, size, "rgb48le" if is_hdr else "rgb24", interpolation).to_ndarray()


def _reformatted(frame: av.VideoFrame, size: Size, pixel_format: str, interpolation: Interpolation) -> av.VideoFrame:
    reformat = functools.partial(
        _reformatter(size, pixel_format).reformat, frame, *size, pixel_format, interpolation=interpolation, threads=1
    )
    if _is_ycgco(frame):  # the planes pass as they are
        return reformat(src_colorspace=Colorspace.ITU601, dst_colorspace=Colorspace.ITU601)
    if frame.colorspace not in _MATRICES_OF_SWSCALE:
        frame.colorspace = _BT2020 if frame.colorspace in _NEAR_BT2020 or frame.color_primaries == _BT2020 else _BT709
    return reformat()


def _is_ycgco(frame: av.VideoFrame) -> bool:
    return frame.colorspace in _YCGCO and not frame.format.is_rgb


def _from_ycgco(planes: Array, is_full_range: bool, dtype: type[np.uint8 | np.uint16]) -> Array:
    codes = np.moveaxis(planes, -1, 0).astype(np.float32) / 256
    luma = codes[0] / 255 if is_full_range else (codes[0] - 16) / 219
    green, orange = (codes[1:] - 128) / (255 if is_full_range else 224)
    rgb = np.dstack([luma - green + orange, luma + green, luma - green - orange])
    return np.asarray(rgb.clip(0, 1) * np.iinfo(dtype).max + 0.5, dtype)


@functools.lru_cache(8)
def _reformatter(_size: Size, _pixel_format: str) -> VideoReformatter:
    """One for each size and format: setting one up costs ten times as much as converting a face."""
    return VideoReformatter()


def _around(frame: av.VideoFrame, rows: range, columns: range) -> tuple[av.VideoFrame, range, range]:
    """A part of the frame, not yet converted, that holds these rows and columns, and where they lie in it."""
    (top, height), (left, width) = _window(rows, frame.height), _window(columns, frame.width)
    part = _cropped(frame, f"{width}:{height}:{left}:{top}")
    return part, range(rows.start - top, rows.stop - top), range(columns.start - left, columns.stop - left)


def _cropped(frame: av.VideoFrame, window: str) -> av.VideoFrame:
    graph = _cropper(frame.width, frame.height, frame.format.name, window)
    graph.vpush(frame)
    return graph.vpull()


def _window(span: range, size: int) -> tuple[int, int]:
    """A start and a length. The length does not depend on the start, so it stays while a face moves."""
    start = max(0, span.start - _SPARE_PIXELS) // _GRID * _GRID
    return start, min(size - start, (len(span) // _STEP + 2) * _STEP)


@functools.lru_cache(16)
def _cropper(width: int, height: int, pixel_format: str, window: str) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1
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
            graph.threads = 1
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
