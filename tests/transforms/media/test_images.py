"""Stills are read as a browser shows them, and animations as video."""

import io
import struct
import zlib

import cv2
import numpy as np
import PIL
import pillow_heif
import pytest
from packaging.version import Version
from PIL import Image, ImageCms, PngImagePlugin

from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.media.images import open_image
from tests import media

PIXELS = np.ascontiguousarray(media.portrait()[:, :200])
PHOTO = Image.fromarray(PIXELS)

pillow_heif.register_heif_opener()


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def assert_still(decoded, wanted, within=4):
    ((seconds, pixels),) = decoded.frames[0]
    assert (decoded.header.is_still, decoded.sounds, decoded.code, seconds) == (True, [], None, 0)
    assert pixels.shape == wanted.shape == (decoded.measured.height, decoded.measured.width, 3)
    assert abs(pixels.astype(int) - wanted).mean() <= within


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP"])
def test_formats(kind, read):
    decoded = read(saved(PHOTO, kind, **{} if kind == "TIFF" else {"quality": 90}))
    assert_still(decoded, PIXELS, within=0 if kind in ("PNG", "TIFF", "BMP") else 4)
    assert decoded.header.video_codec == kind.lower()


def test_the_decoders_are_those_without_known_exploits():
    assert Version(pillow_heif.libheif_version()) >= Version("1.23.2")  # CVE-2026-84383
    assert Version(PIL.__version__) >= Version("13")


UPRIGHT = {
    1: PIXELS,
    2: PIXELS[:, ::-1],
    3: PIXELS[::-1, ::-1],
    4: PIXELS[::-1],
    5: PIXELS.swapaxes(0, 1),
    6: np.rot90(PIXELS, -1),
    7: PIXELS[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(PIXELS),
}


@pytest.mark.parametrize(
    ("kind", "orientation"),
    [*(("JPEG", n) for n in UPRIGHT), *((kind, 6) for kind in ("PNG", "WEBP", "AVIF", "HEIF", "TIFF"))],
)
def test_orientation(kind, orientation, decoder):
    exif, wanted = Image.Exif(), UPRIGHT[orientation]
    exif[274] = orientation
    content = saved(PHOTO, kind, exif=exif.tobytes(), **{} if kind == "TIFF" else {"quality": 90})
    with decoder.open(io.BytesIO(content)) as opened:
        (frame,) = opened.frames()
        assert (frame.height, frame.width) == wanted.shape[:2]
        assert abs(opened.pixels((20, 50, 120, 190)).astype(int) - wanted[50:190, 20:120]).mean() < 4
        grey = cv2.cvtColor(np.ascontiguousarray(wanted[50:190, 20:120]), cv2.COLOR_RGB2GRAY)
        assert abs(opened.luma((20, 50, 120, 190)).astype(int) - grey).mean() < 4
        size = frame.width // 4, frame.height // 2
        assert abs(opened.shrunk(size).astype(int) - cv2.resize(wanted, size, interpolation=cv2.INTER_AREA)).mean() < 4


def test_cmyk(read):
    assert_still(read(saved(PHOTO.convert("CMYK"), "JPEG", quality=95)), PIXELS)


@pytest.mark.parametrize("extension", [".png", ".tiff"])
@pytest.mark.parametrize("channels", [[1], [0, 1, 2]], ids=["grey", "colour"])
def test_sixteen_bits(extension, channels, read):
    content = cv2.imencode(extension, PIXELS[..., channels[::-1]].astype(np.uint16) * 257)[1].tobytes()
    assert_still(read(content), np.broadcast_to(PIXELS[..., channels], PIXELS.shape), within=0)


@pytest.mark.parametrize(("kind", "mode"), [("PNG", "RGBA"), ("PNG", "P"), ("GIF", "RGBA"), ("WEBP", "RGBA")])
def test_what_is_transparent_is_white(kind, mode, read):
    layer, wanted = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)]), PIXELS.copy()
    layer[:100, :, 3], wanted[:100] = 0, 255
    assert_still(read(saved(Image.fromarray(layer).convert(mode), kind)), wanted, within=5)


def test_a_colour_profile_is_applied_unless_it_is_broken(read):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    assert_still(read(saved(PHOTO, "PNG", icc_profile=swapped)), PIXELS[..., ::-1], within=0.5)
    assert_still(read(saved(PHOTO, "PNG", icc_profile=srgb[:200])), PIXELS, within=0)


def test_a_bad_checksum_on_text_and_broken_exif_are_ignored(read):
    text = PngImagePlugin.PngInfo()
    text.add_text("comment", "before")
    assert_still(read(saved(PHOTO, "PNG", pnginfo=text, exif=b"nonsense").replace(b"before", b"after!")), PIXELS)


def test_what_follows_a_photo_is_not_shown(tmp_path, read):
    other = PHOTO.rotate(180)
    assert_still(read(saved(PHOTO, "MPO", quality=90, save_all=True, append_images=[other, other])), PIXELS)
    assert_still(read(saved(PHOTO, "JPEG", quality=90), media.write(tmp_path / "a.mp4", media.pattern(0.2))), PIXELS)
    assert_still(read(saved(PHOTO, "JPEG", quality=90), saved(other, "JPEG")), PIXELS)


def test_further_pages_are_reported(read):
    assert read(saved(PHOTO, "TIFF", save_all=True, append_images=[PHOTO])).code == "track_limit"


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF"])
def test_a_truncated_still_shows_its_top(kind, read):
    content = saved(PHOTO, kind, quality=90, interlace=False)
    decoded = read(content[: len(content) // 2])
    assert decoded.code == "truncated"
    assert abs(decoded.frames[0][0][1][:40].astype(int) - PIXELS[:40]).mean() < 5


def png_claiming(width, height, **options):
    content = bytearray(saved(PHOTO, "PNG", **options))
    struct.pack_into(">II", content, 16, width, height)
    struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    return content


def jpeg_claiming(width, height, **options):
    content = bytearray(saved(PHOTO, "JPEG", **options))
    struct.pack_into(">HH", content, content.index(b"\x08\x01\x00\x00\xc8") + 1, height, width)
    return content


def webp_claiming(width, height, **options):
    content = bytearray(saved(PHOTO, "WEBP", xmp=b"makes it write a canvas", **options))
    content[24:30] = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    return content


ANIMATED = {"save_all": True, "append_images": [PHOTO.rotate(180)]}


@pytest.mark.parametrize(
    ("claiming", "options", "taken", "refused"),
    [
        (jpeg_claiming, {}, (16_320, 12_240), (20_000, 20_000)),
        (jpeg_claiming, {"progressive": True}, (12_000, 9_000), (16_320, 12_240)),
        (jpeg_claiming, {"progressive": True, "subsampling": 0}, (8_192, 6_144), (12_000, 9_000)),
        (png_claiming, {}, (8_192, 8_192), (16_320, 12_240)),
        (png_claiming, {}, (1_000, 60_000), (1, 20_000_000)),
        (png_claiming, ANIMATED, (3_840, 2_160), (8_192, 8_192)),
        (webp_claiming, ANIMATED, (3_840, 2_160), (4_096, 4_096)),
        (webp_claiming, ANIMATED, (3_840, 2_160), (8_192, 8_192)),
    ],
)
def test_what_would_take_too_much_memory_is_refused_from_its_header(claiming, options, taken, refused):
    open_image(io.BytesIO(claiming(*taken, **options)), Limits())
    with pytest.raises(UploadError) as raised:
        open_image(io.BytesIO(claiming(*refused, **options)), Limits())
    assert raised.value.code == "pixel_limit" and "{}×{}".format(*refused) in raised.value.message


def test_a_huge_still_is_judged_at_half_its_size(read):
    exif, decoder = Image.Exif(), Decoder(Limits(judged_pixels=20_000))
    exif[274] = 6
    wanted = cv2.resize(UPRIGHT[6], (128, 100), interpolation=cv2.INTER_AREA)
    for kind in ("JPEG", "PNG", "TIFF", "HEIF"):
        decoded = read(saved(PHOTO, kind, exif=exif.tobytes()), decoder=decoder)
        assert (decoded.measured.width, decoded.measured.height) == (256, 200)
        assert abs(decoded.frames[0][0][1].astype(int) - wanted).mean() < 4
    decoder.close()


def test_a_still_gets_a_row_with_its_face(tmp_path, scan):
    PHOTO.save(tmp_path / "a.png")
    row = scan(tmp_path / "a.png")
    assert (row.status, row.media_type, row.width, row.height, len(row.faces)) == ("ok", "image", 200, 256, 1)
    assert [span.branch for span in row.spans].count("face") == 1


@pytest.mark.parametrize("kind", ["WEBP", "AVIF", "PNG", "GIF", "JPEG", "multipart"])
def test_animations_are_video(kind, read):
    wanted = media.pattern(0.2)
    first, *rest = images = [Image.fromarray(pixels) for pixels in wanted]
    if kind == "JPEG":
        decoded = read(*(saved(image, kind) for image in images))
    elif kind == "multipart":
        parts = (b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + saved(image, "JPEG") + b"\r\n" for image in images)
        decoded = read(*parts, b"--frame\r\n")
    else:
        decoded = read(saved(first, kind, save_all=True, append_images=rest, duration=40, lossless=True))
    assert (decoded.header.is_still, decoded.code) == (False, None)
    assert [seconds for seconds, _ in decoded.frames[0]] == pytest.approx(np.arange(5) / 25)
    assert abs(decoded.frames[0][4][1].astype(int) - wanted[4]).mean() < 10
