"""The parent believes no reply of a decoder's, and one that breaks the protocol costs one row."""

import contextlib
import io
import itertools
import math
import pickle
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.detectors.provenance.values import Declarations
from deepsift.transforms.media import decoder as decoding
from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.media.sandbox.channel import ProtocolError, checked
from tests import media
from tests.transforms.media import taken_over

FRAME = {"seconds": 1, "width": 8, "height": 6}


def framed(data):
    return len(data).to_bytes(4) + data


def read_a_little(opened):
    list(itertools.islice(opened.sounds(), 2))
    shapes = [opened.pixels().shape for _ in itertools.islice(opened.frames(), 2)]
    return shapes, opened.measurements()


@contextlib.contextmanager
def replaced_by(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "_DECODE", f"{taken_over.__name__}:{name}")
        yield


def answering(decoder, method, answer):
    with replaced_by("misbehave"):
        return decoder.run(io.BytesIO(pickle.dumps((method, answer))), read_a_little)


def test_the_stand_in_is_believed_while_it_is_honest(decoder):
    assert answering(decoder, "next_frame", ("value", FRAME))[0] == [(6, 8, 3)] * 2


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        ("header", framed(b"")),
        ("header", framed(b"\xdd\x7f\xff\xff\xff")),  # a list that claims two billion items
        ("header", framed(b"\x91" * 5000 + b"\0")),
        ("header", framed(b"\x92\xa5value\xa1\xff")),  # not UTF-8
        ("header", b"\xff\xff\xff\xff"),
        ("header", ("confined",)),
        ("header", ("value", None)),
        ("header", ("value", {"video_tracks": [{"codec": "x" * 1000, "claimed_frame_rate": 1}]})),
        ("header", ("value", {"audio_tracks": [{"codec": "\x1b[2J"}]})),
        ("header", ("value", {"audio_tracks": [{"codec": "aac"}] * 1000})),
        ("header", ("value", {"video_tracks": [{"codec": "h264", "claimed_frame_rate": math.inf}]})),
        ("header", ("value", {"unknown": msgspec.msgpack.Ext(1, b"")})),
        ("header", ("value", {"unknown": datetime(2020, 1, 1, tzinfo=UTC)})),
        ("header", ("read", -1, 1)),
        ("header", ("read", 0, -1)),
        ("header", ("read", 0, 2**40)),
        ("header", ("read", 2**63, 1)),
        ("header", ("error", ("no_such_code", ""))),
        ("header", ("error", "damaged")),
        ("header", ("import", "../secret")),
        ("next_frame", ("value", FRAME | {"seconds": math.nan})),
        ("next_frame", ("value", FRAME | {"seconds": -1})),
        ("next_frame", ("value", FRAME | {"seconds": 1e300})),
        ("next_frame", ("value", FRAME | {"width": 0})),
        ("next_frame", ("value", FRAME | {"width": 2**20, "height": 2**20})),
        ("next_frame", ("value", FRAME | {"width": "8"})),
        ("pixels", ("value", (6, 8))),
        ("pixels", ("value", (2**20, 2**20, 3))),
        ("next_sound", ("value", (0, -1))),
        ("next_sound", ("value", (0, 2**40))),
        ("next_sound", ("value", (1e12, 100))),
        ("next_sound", np.float32([0, math.nan])),
        ("next_sound", np.float32([0, 1e30])),
        ("measurements", ("value", {"video_seconds": math.inf})),
        ("measurements", ("value", {"width": 2**40})),
        ("measurements", ("value", {"problem": [1, 2]})),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_a_malformed_reply_fails_its_upload(method, answer, decoder):
    with pytest.raises(UploadError, match="broke the protocol") as raised:
        answering(decoder, method, answer)
    assert raised.value.code == "decoder_crashed"


def test_a_pickle_is_not_loaded_and_the_next_upload_is_scanned(scan, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "loaded"), "w")

    with replaced_by("misbehave"):
        record = scan(pickle.dumps(("header", framed(pickle.dumps(Payload())))), detectors=["provenance"])
    assert (record.status, record.error_code, list(tmp_path.iterdir())) == ("failed", "decoder_crashed", [])
    assert scan(media.SAMPLE, detectors=["provenance"]).status == "ok"


def test_an_error_message_is_short_and_cannot_drive_a_terminal(decoder):
    with pytest.raises(UploadError) as raised:
        answering(decoder, "header", framed(msgspec.msgpack.encode(("error", ("damaged", "\x1b[2J" + "x" * 9000)))))
    assert raised.value.message == " [2J".ljust(1000, "x")


def test_half_a_reply_or_a_deaf_decoder_stalls_and_does_not_hang():
    with contextlib.closing(Decoder(Limits(stall_seconds=0.3))) as decoder:
        with pytest.raises(UploadError, match="no progress"):
            answering(decoder, "header", framed(b"\x92\xa5value")[:-2])
        with replaced_by("never_listen"), pytest.raises(UploadError, match="no progress"):
            decoder.run(io.BytesIO(bytes(2**20)), read_a_little)


def test_what_an_inspection_returns_is_held_to_its_annotation():
    with pytest.raises(ProtocolError, match="extent"):
        checked({"ai": {"source": "c2pa", "extent": "certain"}}, Declarations)


KEYS = st.sampled_from([*FRAME, "video_tracks", "codec", "claimed_frame_rate", "frames", "problem"])
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(
    st.sampled_from(["header", "next_frame", "next_sound", "pixels", "measurements"]),
    st.tuples(st.sampled_from(["value", "error"]), PLAIN) | st.binary(max_size=20).map(framed),
)
def test_no_reply_raises_anything_but_an_uploads_error(decoder, method, answer):
    try:
        shapes, _ = answering(decoder, method, answer)
    except UploadError as error:
        assert error.code == "decoder_crashed"
    else:
        assert set(shapes) <= {(6, 8, 3)}
