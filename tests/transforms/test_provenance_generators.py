"""The settings and marks of generators, wherever they write them, and the graphs of ComfyUI."""

import gzip
import io
import json
from xml.sax.saxutils import escape

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base

from deepsift.transforms.detectors.provenance.values import Declaration
from tests import media
from tests.transforms.test_provenance import (
    AUTOMATIC1111,
    EDITED,
    GENERATED,
    LABEL,
    PARAMETERS,
    PROMPT,
    clip,
    declared,
    exif,
    jpeg,
    picture,
    png,
    text,
    xmp,
    xmp_chunk,
)

COMMON = {"prompt": PROMPT, "seed": 1, "steps": 20}
NOVELAI = COMMON | {"sampler": "k_euler", "uc": ""}
# The generator, the PNG chunk that it writes, and its settings.
SETTINGS = [
    ("NovelAI", "Comment", NOVELAI),
    ("NovelAI", "Comment", {"Software": "NovelAI", "Comment": json.dumps(NOVELAI)}),
    ("InvokeAI", "invokeai_metadata", {"generation_mode": "flux_txt2img", "positive_prompt": PROMPT}),
    ("InvokeAI", "sd-metadata", {"model_weights": "a", "app_version": "2.3", "image": COMMON}),
    ("Fooocus", "parameters", COMMON | {"base_model": "a", "sampler": "euler"}),
    ("SwarmUI", "parameters", {"sui_image_params": COMMON | {"swarm_version": "0.9"}}),
    ("Draw Things", "Comment", {"c": PROMPT, "uc": "", "sampler": "DDIM", "seed": 1, "steps": 8}),
    ("Easy Diffusion", "parameters", COMMON | {"use_stable_diffusion_model": "a"}),
    ("Easy Diffusion", "parameters", {"Stable Diffusion model": "a", "Seed": 1}),
    ("mflux", "Comment", COMMON | {"mflux_version": "0.10.0", "masked_image_path": None}),
    (
        "dreamina",
        "Comment",
        {"aigc_info": {"aigc_label_type": 0}, "data": {"product": "dreamina", "exportType": "generation"}},
    ),
    (None, "Comment", {"aigc_info": {"aigc_label_type": 1}}),
]


def hiding(message, signature=b"stealth_pngcomp", kind="PNG", size=(64, 160), **options):
    message = gzip.compress(message.encode()) if signature.endswith(b"comp") else message.encode()
    bits = np.unpackbits(np.frombuffer(signature + (8 * len(message)).to_bytes(4) + message, np.uint8))
    pixels = np.array(Image.fromarray(media.portrait()).resize(size).convert("RGBA" if b"png" in signature else "RGB"))
    carrier = pixels.swapaxes(0, 1)[..., slice(3, 4) if b"png" in signature else slice(3)]
    carrier.flat[: len(bits)] = carrier.flat[: len(bits)] & 254 | bits
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(("generator", "chunk", "settings"), SETTINGS)
def test_settings_wherever_they_are_written(generator, chunk, settings):
    written = json.dumps(settings)
    for content in (
        png(text(chunk, written)),
        png(xmp_chunk(xmp(elements=f"<exif:UserComment>{escape(written)}</exif:UserComment>"))),
        picture("JPEG", exif=exif(comment=b"UNICODE\0" + written.encode("utf-16-be"))),
        picture("JPEG", exif=exif({Base.XPComment: written.encode("utf-16-le")})),
        picture("WEBP", exif=exif(comment=written)),
        picture("WEBP", exif=exif({Base.Model: written})),
        hiding(written),
    ):
        found = declared(content)
        assert (found.generator, found.extent, found.suspected) == (generator, GENERATED, False)


@pytest.mark.parametrize(
    ("source", "content"),
    [
        ("ideogram", picture("JPEG", exif=exif({Base.Make: "Ideogram AI"}))),
        ("grok", picture("JPEG", exif=exif({Base.ImageDescription: "Signature: " + "a+B/" * 40 + "=="}))),
        ("easy_diffusion", png(text("seed", "1"), text("use_stable_diffusion_model", "sd-v1-5"))),
        ("invokeai", png(text("Dream", f'"{PROMPT}" -s 50 -S 7 -W 512 -H 512 -C 7.5 -A k_lms'))),
        ("mflux", picture("PNG", exif=exif(comment=b"ASCII\0\0\0{'mflux_version': '0.2.1', 'seed': 1}"))),
        ("bytedance", clip("mp4", {"aigc_info": '{"aigc_label_type":1}'}, movflags="use_metadata_tags")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_marks(source, content):
    assert declared(content).source == source


@pytest.mark.parametrize(
    "settings",
    [
        {"generation_mode": "sdxl_inpaint", "positive_prompt": PROMPT},
        NOVELAI | {"request_type": "NativeInfillingRequest"},
        {"mflux_version": "0.10.0", "masked_image_path": "mask.png"},
    ],
)
def test_settings_with_a_mask_are_an_edit(settings):
    assert declared(png(text("Comment", json.dumps(settings)))).extent == EDITED


@pytest.mark.parametrize("signature", [b"stealth_pnginfo", b"stealth_pngcomp", b"stealth_rgbinfo", b"stealth_rgbcomp"])
@pytest.mark.parametrize("size", [(64, 48), (32, 400)])
def test_settings_in_the_lowest_bits(signature, size):
    assert declared(hiding(PARAMETERS, signature, size=size)) == AUTOMATIC1111
    assert declared(hiding("A holiday in Rome", signature, size=size)) is None


@pytest.mark.parametrize("lossless", [True, False])
def test_settings_in_the_alpha_of_a_webp(lossless):
    assert declared(hiding(PARAMETERS, kind="WEBP", lossless=lossless)) == AUTOMATIC1111


@pytest.mark.parametrize(
    "caption",
    [
        "Not made with NovelAI, InvokeAI, Fooocus, SwarmUI, Draw Things, Easy Diffusion, mflux_version 2 or Grok",
        "Ideograms on a temple wall",
        "Signature: Jane Doe, " + "who painted this wall " * 5,
        f"The law asks for AIGC{json.dumps(LABEL)} in such files",
        'Look for "aigc_label_type": 1 or "exportType": "generation"',
        '{"aigc_info": {"aigc_label_type": 0}, "data": {"product": "capcut", "exportType": "export"}}',
        '{"seed": "sunflower", "steps": 3, "model": "Anna", "prompt": "smile", "label": 1}',
    ],
)
def test_a_caption_declares_nothing(caption):
    fields = dict.fromkeys((Base.ImageDescription, Base.Make, Base.Software), caption)
    packet = xmp(elements=f"<dc:description>{escape(caption)}</dc:description>")
    for content in (
        png(*(text(name, caption) for name in ("Title", "Description", "Comment", "Software", "Dream"))),
        picture("JPEG", exif=exif(fields, caption), xmp=packet, comment=caption),
        jpeg((0xED, b"Photoshop 3.0\0" + caption.encode())),
        clip("mp4", {"title": caption, "description": caption}),
    ):
        assert declared(content) is None


def graphs(*chains, **settings):
    """Each class feeds the next in its chain. As it was run, and as the editor keeps it."""
    run, nodes, links = {}, {}, []
    for chain in map(str.split, chains):
        for before, kind in zip([None, *chain], chain, strict=False):
            own = settings.get(kind, {})
            inputs = run.setdefault(kind, {"class_type": kind, "inputs": dict(own)})["inputs"]
            node = nodes.setdefault(kind, {"id": kind, "type": kind, "inputs": [], "widgets_values": [*own.values()]})
            if before:
                name = "width" if before == "GetImageSize" else f"from {before}"
                inputs[name] = [before, 0]
                node["inputs"].append({"name": name, "link": len(links), "type": "IMAGE"})
                links.append([len(links), before, 0, kind, 0, "IMAGE"])
    return run, {"nodes": list(nodes.values()), "links": links}


@pytest.mark.parametrize(
    ("chains", "extent"),
    [
        (["EmptyLatentImage KSampler VAEDecode SaveImage"], GENERATED),
        (["KSampler VAEDecode PreviewImage"], GENERATED),
        (["LoadImage WanImageToVideo KSampler VHS_VideoCombine"], GENERATED),
        (["OpenAIGPTImage1 SaveImage"], GENERATED),
        (["LoadImage VAEEncodeForInpaint KSampler SaveImage"], EDITED),
        (["VHS_LoadVideo ReActorFaceSwap VHS_VideoCombine"], EDITED),
        (["LoadImage Unheard SaveImage"], EDITED),
        (["LoadImage ImageScaleBy SaveImage"], None),
        (["LoadImage ResizeAndPadImage ImageResampler ColorMatch FluxKontextImageScale SaveImage"], None),
        (["LoadImage RMBG SaveImage"], None),
        (["LoadImage SaveImage", "CheckpointLoaderSimple KSampler"], None),
        (["LoadImage SaveImage", "LoadImage VAEEncode KSampler VAEDecode PreviewImage"], None),
        (["LoadImage ImageScale SaveImage", "KSampler VAEDecode GetImageSize ImageScale"], None),
        (["LoadImage ImageBlend ImageInvert ImageBlend SaveImage"], None),
    ],
    ids=str,
)
def test_only_a_model_that_feeds_comfyuis_output_declares(chains, extent):
    weights = {"file": "a.safetensors"}
    for name, graph in zip(("prompt", "workflow"), graphs(*chains, Unheard=weights, RMBG=weights), strict=True):
        assert declared(png(text(name, json.dumps(graph)))) == (extent and Declaration("comfyui", extent, "ComfyUI"))


def test_a_hosted_model_is_known_by_its_prompt():
    run, _ = graphs("Unheard SaveImage", Unheard={"prompt": PROMPT, "seed": 1})
    assert declared(png(text("prompt", json.dumps(run)))).extent == GENERATED


def test_a_bypassed_model_declares_nothing():
    _, editor = graphs("LoadImage ReActorFaceSwap SaveImage")
    editor["nodes"][1]["mode"] = 4
    assert declared(png(text("workflow", json.dumps(editor)))) is None
