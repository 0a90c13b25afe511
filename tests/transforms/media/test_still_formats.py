"""Stills that Pillow alone would refuse or misjudge: JPEG XL, floats, camera raw files and JPEGs without an end."""

import io
import random
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base

from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media import jpeg_xl
from deepsift.transforms.media.images import open_image
from tests.transforms.media.test_images import PHOTO, PIXELS, UPRIGHT, assert_still, saved

GREY = np.broadcast_to(PIXELS[..., 1:2], PIXELS.shape)
FLOATS = PIXELS.astype(np.float32) / 255
THUMBNAIL = PHOTO.resize((50, 64))
TRAILER = b"\0\0\xe1\x08\x0d\0\0\0Panorama" + random.Random(0).randbytes(30_000).replace(b"\xff\xd9", b"") + b"SEFT"


@pytest.mark.parametrize(
    ("samples", "options", "wanted"),
    [
        (PIXELS, {"distance": 0.5, "usecontainer": True}, PIXELS),
        (PIXELS[..., 1], {}, GREY),
        (PIXELS.astype(np.uint16) * 4, {"bitspersample": 10}, PIXELS),
        (PIXELS.astype(np.uint16) * 257, {}, PIXELS),
        (FLOATS, {"distance": 0.5}, PIXELS),
        (np.dstack([PIXELS, np.zeros_like(PIXELS[..., 0])]), {}, np.full_like(PIXELS, 255)),
    ],
    ids=["lossy", "grey", "10 bits", "16 bits", "float", "transparent"],
)
def test_jpeg_xl(samples, options, wanted, read):
    decoded = read(imagecodecs.jpegxl_encode(np.ascontiguousarray(samples), effort=1, **options))
    assert_still(decoded, wanted)
    assert decoded.header.video_codec == "jxl"


def test_a_jpeg_that_was_repacked_as_jpeg_xl_is_upright(read):
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    assert_still(read(imagecodecs.jpegxl_encode_jpeg(saved(PHOTO, "JPEG", quality=90, exif=exif))), UPRIGHT[6])


def test_an_animated_jpeg_xl_is_partial(read):
    assert read(imagecodecs.jpegxl_encode(np.stack([PIXELS, PIXELS]), effort=1)).code == "track_limit"


@pytest.mark.parametrize(
    "size", [(8, 8), (256, 64), (12, 10), (4, 3), (300, 200), (160, 90), (5, 4), (2, 1), (9000, 3)]
)
def test_the_header_of_a_jpeg_xl(size):
    content = imagecodecs.jpegxl_encode(np.zeros((*size[::-1], 4), np.uint16), bitspersample=13, effort=1)
    assert jpeg_xl.read_header(io.BytesIO(content)) == jpeg_xl.Header(size, bits=13, extra_channels=1)


@pytest.mark.parametrize(
    ("samples", "options", "wanted"),
    [
        (FLOATS, {"photometric": "rgb"}, PIXELS),
        (FLOATS.astype(np.float16), {"photometric": "rgb", "compression": "deflate", "predictor": True}, PIXELS),
        (FLOATS.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, PIXELS),
        (FLOATS[..., 1].astype(np.float64), {}, GREY),
        (np.where(PIXELS == 0, np.nan, FLOATS), {"photometric": "rgb", "compression": "lzw"}, PIXELS),
    ],
    ids=["plain", "half", "planar", "grey", "not numbers"],
)
def test_float_tiff(samples, options, wanted, read):
    assert_still(read(imagecodecs.tiff_encode(np.ascontiguousarray(samples), **options)), wanted, within=0.1)


def test_linear_floats_keep_their_shadows(read):
    linear = np.where(FLOATS <= 0.04045, FLOATS / 12.92, ((FLOATS + 0.055) / 1.055) ** 2.4)
    primaries = [0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1]
    profile = imagecodecs.cms_profile("rgb", whitepoint=[0.3127, 0.329, 1], primaries=primaries, gamma=1.0)
    assert_still(read(imagecodecs.tiff_encode(linear, photometric="rgb", iccprofile=profile)), PIXELS, within=0.2)


def raw_file(fields, *embedded):
    """A thumbnail in the first page. It names a directory of sensor data, which stands after a fixed length."""
    sensor = TiffImagePlugin.ImageFileDirectory_v2()
    sensor[Base.PhotometricInterpretation] = 32803
    first = saved(THUMBNAIL, "TIFF", tiffinfo={Base.NewSubfileType: 1, Base.SubIFDs: 20_000} | fields)
    return first.ljust(20_000) + sensor.tobytes(20_000) + b"".join(embedded)


PREVIEWS = saved(THUMBNAIL, "JPEG"), saved(PHOTO, "JPEG", quality=90)


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        (raw_file({Base.DNGVersion: b"\1\4\0\0"}, *PREVIEWS), PIXELS),
        (raw_file({Base.Orientation: 8}, *PREVIEWS[::-1]), UPRIGHT[8]),
        (raw_file({Base.NewSubfileType: 0}), np.asarray(THUMBNAIL)),
        (b"II*\0" + struct.pack("<I", 16) + b"CR\2\0" + b"".join(PREVIEWS), PIXELS),
        (b"FUJIFILMCCD-RAW 0201" + b"".join(PREVIEWS), PIXELS),
        (b"\0\0\0\x18ftypcrx \0\0\0\1crx isom" + b"".join(PREVIEWS), PIXELS),
    ],
    ids=["DNG", "turned NEF", "only a thumbnail", "CR2", "RAF", "CR3"],
)
def test_a_camera_raw_file_is_judged_on_its_largest_preview_and_says_so(content, wanted, read):
    decoded = read(content)
    assert decoded.code == "unsupported_codec" and "sensor data" in decoded.measured.problem.message
    assert abs(decoded.frames[0][0][1].astype(int) - wanted).mean() < 4


def test_a_camera_raw_file_without_a_preview_fails(read):
    with pytest.raises(UploadError) as raised:
        read(b"IIU\0" + bytes(1000))
    assert raised.value.code == "unsupported_format"


def test_a_tiff_whose_thumbnail_comes_first(read):
    with TiffImagePlugin.AppendingTiffWriter(file := io.BytesIO()) as writer:
        for image, kind in ((THUMBNAIL, 1), (PHOTO, 0)):
            image.save(writer, "TIFF", tiffinfo={Base.NewSubfileType: kind})
            writer.newFrame()
        assert_still(read(file.getvalue()), PIXELS, within=0)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
@pytest.mark.parametrize(
    "trailer", [TRAILER, b"\xff" * 9 + b"clip", b"", bytes(30_000)], ids=["junk", "padded", "none", "zeros"]
)
def test_a_jpeg_without_its_end_marker_is_whole_if_its_picture_is(options, trailer, read):
    content = saved(PHOTO, "JPEG", quality=90, **options)
    assert_still(read(content[:-2], trailer), PIXELS)
    for kept in (len(content) // 2, len(content) * 7 // 8, content.rindex(b"\xff\xc4")):
        try:
            code = read(content[:kept], trailer).code
        except UploadError as error:
            code = error.code
        assert code in ("truncated", "damaged")


def test_damage_is_the_uploads_fault():
    chance, small = random.Random(0), np.ascontiguousarray(PIXELS[:32, :32])
    contents = [
        imagecodecs.jpegxl_encode(small, effort=1, usecontainer=True),
        imagecodecs.tiff_encode(small.astype(np.float32), photometric="rgb", compression="deflate"),
        raw_file({}, PREVIEWS[0]),
        *(saved(Image.fromarray(small), kind) for kind in ("JPEG", "TIFF", "WEBP", "HEIF")),
    ]
    outcomes = set()
    for content in contents * 30:
        damaged = bytearray(content[: chance.choice([None, chance.randrange(20, len(content))])])
        for _ in range(3):
            damaged[chance.randrange(4, min(len(damaged), 300))] = chance.choice([0, 1, 255])
        try:
            images = open_image(io.BytesIO(damaged), Limits(still_pixels=2**20))
            outcomes.add(images and images.next_frame(0) and images.pixels(None, 0).ndim)
        except UploadError as error:
            outcomes.add(error.code)
    assert {3, "damaged"} <= outcomes
