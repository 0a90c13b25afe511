"""Training reads its files as scans do, in the sandbox."""

import numpy as np
import pytest
from PIL import Image

from deepsift.training.files import is_still
from deepsift.training.forging.faces import face_in_still
from deepsift.transforms.common.errors import UploadError
from tests import media


def test_a_file_is_a_still_if_a_scan_would_say_so(tmp_path):
    first, *rest = map(Image.fromarray, media.pattern(0.2))
    first.save(tmp_path / "still.gif")
    first.save(tmp_path / "moving.gif", save_all=True, append_images=rest)
    (tmp_path / "text.jpg").write_text("text")
    assert [is_still(tmp_path / name) for name in ("still.gif", "moving.gif", "text.jpg")] == [True, False, False]


def test_a_stills_face_is_found_as_a_scan_sees_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(next(iter(media.still_face(0.1))))).save(tmp_path / "turned.webp", exif=exif)
    assert len(face_in_still(tmp_path / "turned.webp")) == 1
    (tmp_path / "broken.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(50))
    with pytest.raises(UploadError, match="PNG"):
        face_in_still(tmp_path / "broken.png")
