"""Declarations in XMP and in tags, in every container that can hold them."""

import contextlib
import io
import json
import pickle
import random
import re
import struct
import subprocess
import sys
import tracemalloc
import zlib
from xml.sax.saxutils import escape, quoteattr

import av
import imagecodecs
import pytest
from PIL import Image

from deepsift.transforms.detectors.provenance.declarations import read_declarations
from deepsift.transforms.detectors.provenance.values import Declaration, Declarations, Extent
from tests import media

GENERATED, EDITED = Extent.GENERATED, Extent.EDITED
TERMS = "http://cv.iptc.org/newscodes/digitalsourcetype/"
TRAINED = TERMS + "trainedAlgorithmicMedia"
PROMPT = "a private wish"
PARAMETERS = f"{PROMPT}\nNegative prompt: blur\nSteps: 30, Sampler: Heun, CFG scale: 6, Seed: 1, Size: 64x64"
LABEL = {"Label": "1", "ContentProducer": "样例", "ProduceID": "7"}

IPTC = Declaration("iptc", GENERATED)
AIGC = Declaration("aigc", GENERATED, "样例")
COMFYUI = Declaration("comfyui", GENERATED, "ComfyUI")
AUTOMATIC1111 = Declaration("automatic1111", GENERATED, "Automatic1111")


def declared(content):
    return read_declarations(io.BytesIO(content)).ai


def graph(*classes):
    return json.dumps({str(n): {"class_type": name, "inputs": {"text": PROMPT}} for n, name in enumerate(classes)})


GRAPH = graph("CLIPTextEncode", "KSampler", "SaveImage")


def xmp(attributes="", elements=""):
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about="" '
        f'xmlns:e="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" {attributes}>{elements}</rdf:Description>'
        '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


PACKET = xmp(f'e:DigitalSourceType="{TRAINED}"')


def picture(kind, **options):
    file = io.BytesIO()
    Image.fromarray(media.pattern(0.04, size=(32, 32))[0]).save(file, kind, **options)
    return file.getvalue()


def png(*chunks, checksum=zlib.crc32):
    """The chunks come after the picture's data."""
    plain = picture("PNG")
    added = (len(data).to_bytes(4) + kind + data + checksum(kind + data).to_bytes(4) for kind, data in chunks)
    return plain[:-12] + b"".join(added) + plain[-12:]


def text(keyword, value):
    return b"tEXt", f"{keyword}\0{value}".encode()


def xmp_chunk(packet):
    return b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + packet


def jpeg(*segments):
    added = (bytes([0xFF, marker]) + (len(data) + 2).to_bytes(2) + data for marker, data in segments)
    return b"\xff\xd8" + b"".join(added) + picture("JPEG")[2:]


def exif(fields=(), comment=None):
    block = Image.Exif()
    block.update(fields)
    if comment:
        block[0x8769] = {0x9286: comment}
    return block.tobytes()


def box(kind, *parts):
    return (8 + sum(map(len, parts))).to_bytes(4) + kind + b"".join(parts)


def jpeg_xl(*boxes):
    return imagecodecs.jpegxl_encode(media.pattern(0.04, size=(32, 32))[0], usecontainer=True) + b"".join(boxes)


def clip(container, tags=(), **muxer):
    codec = {"webm": "libopus", "ogg": "libopus", "flac": "flac", "mp3": "mp3", "wav": "pcm_s16le"}.get(
        container, "aac"
    )
    file = io.BytesIO()
    with av.open(file, "w", container, options=muxer) as output:
        output.metadata.update(tags)
        stream = output.add_stream(codec, rate=media.RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(media.tone(0.2)[None], "flt", "mono")
        frame.sample_rate, frame.pts = media.RATE, 0
        output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def with_chunk(riff, kind, data):
    body = riff[8:] + kind + len(data).to_bytes(4, "little") + data + bytes(len(data) % 2)
    return b"RIFF" + len(body).to_bytes(4, "little") + body


def id3(kind, data):
    frame = kind + len(data).to_bytes(4) + bytes(2) + data
    return b"ID3\3\0\0" + bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0)) + frame


def files():
    label, wrapped = json.dumps(LABEL, ensure_ascii=False), json.dumps({"AIGC": LABEL})
    uuid = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
    extension = b"http://ns.adobe.com/xmp/extension/\0" + b"0" * 32 + len(PACKET).to_bytes(4)
    gif_xmp = b"!\xff\x0bXMP DataXMP" + PACKET + b"\1" + bytes(range(255, -1, -1)) + b"\0"
    keyed = {"movflags": "use_metadata_tags"}
    editor = json.dumps({"last_node_id": 1, "nodes": [{"id": 1, "type": "KSampler", "mode": 0}], "links": []})
    return {
        **{f"xmp {kind}": (picture(kind, xmp=PACKET), IPTC) for kind in ("JPEG", "WEBP", "AVIF", "HEIF")},
        "xmp extended JPEG": (jpeg(*((0xE1, extension + at.to_bytes(4) + PACKET[at:][:300]) for at in (300, 0))), IPTC),
        "xmp PNG": (png(xmp_chunk(PACKET)), IPTC),
        "xmp deflated": (png((b"iTXt", b"XML:com.adobe.xmp\0\1\0en\0\0" + zlib.compress(PACKET))), IPTC),
        "xmp ImageMagick": (png(text("Raw profile type xmp", f"\nxmp\n {len(PACKET)}\n{PACKET.hex()}\n")), IPTC),
        "xmp UTF-16": (picture("WEBP", xmp=PACKET.decode().encode("utf-16-be")), IPTC),
        "xmp TIFF": (picture("TIFF", tiffinfo={700: PACKET}), IPTC),
        "xmp BigTIFF": (picture("TIFF", tiffinfo={700: PACKET}, big_tiff=True), IPTC),
        "xmp GIF": (picture("GIF")[:-1] + gif_xmp + b";", IPTC),
        "xmp JPEG XL": (jpeg_xl(box(b"xml ", PACKET)), IPTC),
        "xmp JPEG XL packed": (jpeg_xl(box(b"brob", b"xml ", imagecodecs.brotli_encode(PACKET))), IPTC),
        "aigc JPEG XL": (jpeg_xl(box(b"Exif", bytes(4), exif(comment=wrapped)[6:])), AIGC),
        "xmp MP4": (clip("mp4") + box(b"uuid", uuid, PACKET), IPTC),
        "xmp MOV": (box(b"ftyp", b"qt  ") + box(b"moov", box(b"udta", box(b"XMP_", PACKET))), IPTC),
        "xmp WAV": (with_chunk(clip("wav"), b"_PMX", PACKET), IPTC),
        "xmp MP3": (id3(b"PRIV", b"XMP\0" + PACKET) + clip("mp3", id3v2_version="0"), IPTC),
        "aigc element": (picture("JPEG", xmp=xmp(elements=f"<TC260:AIGC>{escape(label)}</TC260:AIGC>")), AIGC),
        "aigc attribute": (png(xmp_chunk(xmp(f"TC260:AIGC={quoteattr(label)}"))), AIGC),
        "aigc PNG": (png(text("AIGC", wrapped)), AIGC),
        "aigc EXIF": (picture("JPEG", exif=exif(comment=b"ASCII\0\0\0" + wrapped.encode())), AIGC),
        "aigc bare EXIF": (picture("PNG", exif=exif(comment=wrapped)), AIGC),
        **{f"aigc {kind}": (clip(kind, {"AIGC": label}, **keyed), AIGC) for kind in ("mp4", "mov")},
        **{f"aigc {kind}": (clip(kind, {"AIGC": label}), AIGC) for kind in ("matroska", "flv", "mp3", "ogg", "flac")},
        **{f"aigc APP{n}": (jpeg((0xE0 + n, b"\0\1AIGC" + label.encode() + b"\0")), AIGC) for n in (9, 11)},
        "aigc wrapped APP": (jpeg((0xE5, wrapped.encode())), AIGC),
        "aigc PNG description": (png(text("Description", "AIGC" + label)), AIGC),
        "aigc EXIF description": (picture("JPEG", exif=exif({0x010E: wrapped})), AIGC),
        "aigc without keys": (clip("mp4", {"title": label}).replace(b"\xa9nam", bytes(4)), AIGC),
        "aigc WAV": (with_chunk(clip("wav"), b"AIGC", label.encode()), AIGC),
        "aigc AVI": (clip("avi", {"title": label}).replace(b"INAM", b"AIGC"), AIGC),
        "comfyui PNG": (png(text("prompt", GRAPH)), COMFYUI),
        "comfyui bad checksum": (png(text("prompt", GRAPH), checksum=lambda _: 0), COMFYUI),
        "comfyui workflow": (png(text("workflow", editor)), COMFYUI),
        "comfyui APNG": (png((b"comf", b"prompt\0" + GRAPH.encode())), COMFYUI),
        "comfyui WebP": (picture("WEBP", exif=exif({0x0110: f"prompt:{GRAPH}"})), COMFYUI),
        "comfyui MP4": (clip("mp4", {"prompt": GRAPH}, **keyed), COMFYUI),
        **{f"comfyui {kind}": (clip(kind, {"prompt": GRAPH}), COMFYUI) for kind in ("webm", "flac", "mp3", "ogg")},
        **{
            f"comfyui {kind} comment": (clip(kind, {"comment": json.dumps({"prompt": GRAPH})}), COMFYUI)
            for kind in ("mp4", "mov", "webm")
        },
        "automatic1111 PNG": (png(text("parameters", PARAMETERS)), AUTOMATIC1111),
        "automatic1111 deflated": (
            png((b"zTXt", b"parameters\0\0" + zlib.compress(PARAMETERS.encode()))),
            AUTOMATIC1111,
        ),
        "automatic1111 GIF": (picture("GIF", comment=PARAMETERS), AUTOMATIC1111),
        **{
            f"automatic1111 {kind}": (
                picture(kind, exif=exif(comment=b"UNICODE\0" + PARAMETERS.encode(encoding))),
                AUTOMATIC1111,
            )
            for kind, encoding in {
                "JPEG": "utf-16-be",
                "WEBP": "utf-16-le",
                "AVIF": "utf-16-be",
                "HEIF": "utf-16-le",
            }.items()
        },
    }


FILES = files()


@pytest.mark.parametrize("name", FILES)
def test_each_declaration_in_each_container(name):
    content, expected = FILES[name]
    found = read_declarations(io.BytesIO(content))
    assert found == Declarations(expected) and found.declares_ai
    assert PROMPT.encode() not in pickle.dumps(found)


@pytest.mark.parametrize(
    ("term", "extent"),
    [
        (TRAINED, GENERATED),
        ("digsrctype:trainedAlgorithmicMedia", GENERATED),
        (TERMS + "compositeWithTrainedAlgorithmicMedia", EDITED),
        (TERMS + "compositeSynthetic", EDITED),
        *((TERMS + term, None) for term in ("algorithmicMedia", "algorithmicallyEnhanced", "digitalCapture")),
    ],
)
@pytest.mark.parametrize(
    "form",
    [
        "<e:DigitalSourceType>\n  {}\n</e:DigitalSourceType>",
        '<e:DigitalSourceType rdf:resource="{}"/>',
        "<e:DigitalSourceType><rdf:Bag><rdf:li>{}</rdf:li></rdf:Bag></e:DigitalSourceType>",
    ],
    ids=["element", "resource", "list"],
)
def test_only_generative_source_types_declare(form, term, extent):
    found = declared(png(xmp_chunk(xmp('e:AISystemUsed="Painter 2"', form.format(term)))))
    assert found == (extent and Declaration("iptc", extent, "Painter 2"))


def test_a_generated_picture_that_was_placed_in_another_makes_that_edited():
    pantry = f'<xmpMM:Pantry><rdf:Bag><rdf:li e:DigitalSourceType="{TRAINED}"/></rdf:Bag></xmpMM:Pantry>'
    assert declared(png(xmp_chunk(xmp(elements=pantry)))) == Declaration("iptc", EDITED)


@pytest.mark.parametrize(("label", "declares"), [(1, True), ("2", True), ("3", False), ("0", False), ("", False)])
def test_a_platforms_suspicion_is_no_declaration(label, declares):
    found = read_declarations(io.BytesIO(png(text("AIGC", json.dumps(LABEL | {"Label": label})))))
    assert found.declares_ai == declares
    assert bool(found.ai and found.ai.suspected) == (label == "3")


def test_inpainting_is_an_edit():
    assert declared(png(text("parameters", PARAMETERS + ", Mask blur: 4"))).extent == EDITED


def test_mentions_of_ai_declare_nothing():
    talk = f"AI-generated? Made with ComfyUI and Stable Diffusion? AIGC Label 1, Steps: 20, Sampler: none. {TRAINED}"
    quoted = escape(f"<e:DigitalSourceType>{TRAINED}</e:DigitalSourceType>")
    caption = f"<dc:description><rdf:Alt><rdf:li>{quoted}</rdf:li></rdf:Alt></dc:description>"
    names = ("title", "comment", "prompt", "workflow", "parameters", "AIGC")
    contents = [
        png(*(text(name, talk) for name in names), text("Description", PARAMETERS), text("prompt", '{"a": {"b": 1}}')),
        png(text("parameters", "Steps: 3, Servings: 4, Seed: sesame"), text("Comment", '{"Label": "1"}')),
        picture("JPEG", xmp=xmp(f'dc:title="{TRAINED}"', caption), exif=exif({0x010E: talk}, talk), comment=talk),
        *(clip(kind, dict.fromkeys(names, talk)) for kind in ("mp4", "matroska", "mp3")),
    ]
    assert [read_declarations(io.BytesIO(content)) for content in contents] == [Declarations()] * len(contents)


@pytest.mark.parametrize(
    ("producer", "stored"),
    [("a\0\n\ud800" + "b" * 999, "a" + "b" * 76), ("0022" + "1" * 23, None), ([1], None)],
    ids=["unprintable", "a person's number", "no string"],
)
def test_names_are_fit_to_store(producer, stored):
    assert declared(png(text("AIGC", json.dumps(LABEL | {"ContentProducer": producer})))).generator == stored


def test_broken_metadata_hides_nothing_and_takes_little_memory():
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    laughs = f'<!DOCTYPE x [<!ENTITY e0 "ha">{entities}]>'.encode() + xmp('e:AISystemUsed="&e10;"')
    content = png(
        (b"caBX", b"no manifest"),
        (b"eXIf", b"II*\0\x08\0\0\0\xff\xff"),
        (b"zTXt", b"prompt\0\0not deflated"),
        xmp_chunk(laughs),
        xmp_chunk(PACKET[:200]),
        text("workflow", "[" * 100_000),
        *[(b"zTXt", b"prompt\0\0" + zlib.compress(b"a" * 2**25))] * 40,
        text("parameters", PARAMETERS),
    )
    tracemalloc.start()
    found = read_declarations(io.BytesIO(content))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (found.ai, found.manifest.signature) == (AUTOMATIC1111, "unreadable")
    assert peak < 2**26


def test_a_carelessly_written_caption_does_not_hide_the_source_type():
    packet = xmp('dc:title="salt & pepper \1 ?"', f"<e:DigitalSourceType>{TRAINED}</e:DigitalSourceType>")
    assert declared(png(xmp_chunk(packet.replace(b' ?"', b' \xe9"')))) == IPTC


def test_damaged_files_raise_nothing():
    chance = random.Random(0)
    for content, _ in FILES.values():
        for _ in range(20):
            damaged = bytearray(content)
            for _ in range(6):
                damaged[chance.randrange(len(damaged))] = chance.choice([0, 1, 255, chance.randrange(256)])
            read_declarations(io.BytesIO(damaged[: chance.choice([None, chance.randrange(len(damaged))])]))


@pytest.mark.parametrize("container", ["mp4", "matroska", "wav", "mp3"])
def test_little_of_a_huge_file_is_read(container, tmp_path):
    class Counted(io.FileIO):
        count = 0

        def read(self, size):
            self.count += size
            return super().read(size)

    path, size, content = tmp_path / "huge", 2**33, clip(container)
    with path.open("wb") as file:
        file.write(re.sub(b"(?s)data....", b"data\xff\xff\xff\xff", content) if container == "wav" else content)
        if container == "mp4":
            file.write(struct.pack(">I4sQ", 1, b"mdat", size))
        file.seek(size - 16, 1)
        file.write(box(b"udta", box(b"XMP_", PACKET)))
    with contextlib.closing(Counted(path)) as file:
        assert read_declarations(file).ai == (IPTC if container == "mp4" else None)
        assert file.count < (2**17 if container == "mp4" else 2**25)


def test_nothing_heavy_is_imported():
    code = (
        f"import sys; from {read_declarations.__module__} import read_declarations;"
        f"read_declarations(open({str(media.SAMPLE)!r}, 'rb'));"
        "print({'apache_beam', 'pyarrow', 'onnxruntime', 'cv2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
