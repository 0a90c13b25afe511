"""Declarations in named text: labels, the settings that generators write, and their other marks.

Each must have its proper structure, or be in the field where its writer puts it, so prose never counts.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from deepsift.transforms.detectors.provenance.comfyui import graph_declaration, graph_of
from deepsift.transforms.detectors.provenance.values import Declaration, Extent, short_name

_Fields = dict[str, Any]  # of a JSON object, by their names in lower case


class _Generator(NamedTuple):
    source: str
    name: str


_INVOKEAI, _SWARMUI = _Generator("invokeai", "InvokeAI"), _Generator("swarmui", "SwarmUI")
_EASY_DIFFUSION, _MFLUX = _Generator("easy_diffusion", "Easy Diffusion"), _Generator("mflux", "mflux")

# The names that all stand among a generator's settings. The first that fits counts.
_SETTINGS = (
    ({"c", "sampler", "seed", "steps"}, _Generator("draw_things", "Draw Things")),
    ({"uc", "sampler", "seed", "steps"}, _Generator("novelai", "NovelAI")),
    ({"generation_mode", "positive_prompt"}, _INVOKEAI),
    ({"positive_prompt", "cfg_scale", "seed"}, _INVOKEAI),
    ({"model_weights", "app_version", "image"}, _INVOKEAI),
    ({"base_model", "sampler", "seed"}, _Generator("fooocus", "Fooocus")),
    ({"swarm_version", "seed"}, _SWARMUI),
    ({"cfgscale", "model", "seed"}, _SWARMUI),
    ({"use_stable_diffusion_model", "seed"}, _EASY_DIFFUSION),
    ({"stable diffusion model", "seed"}, _EASY_DIFFUSION),
    ({"mflux_version"}, _MFLUX),
)
_MASKS = ("mask", "maskimage", "masked_image_path")
_MODES, _MASKED_MODE = ("generation_mode", "request_type"), re.compile("inpaint|outpaint|infill", re.IGNORECASE)
# A tag's name, and all of its text.
_MARKS = (
    (("make",), re.compile(r"Ideogram( AI)?", re.IGNORECASE), _Generator("ideogram", "Ideogram")),
    (("description", "comment"), re.compile(r"Signature: ?[\w+/=-]{64,}", re.ASCII), _Generator("grok", "Grok")),
    (("use_stable_diffusion_model", "stable diffusion model"), re.compile(r".+"), _EASY_DIFFUSION),
    (("dream",), re.compile(r'(?s)"(?=.* -s ?\d)(?=.* -S ?\d).*'), _INVOKEAI),
    (("comment",), re.compile(r"(?s)\{'mflux_version': .*"), _MFLUX),  # its early releases wrote no JSON
)
_JSON_START = re.compile(r"\s*(AIGC|prompt|workflow)?:?\s?(?=\{)", re.IGNORECASE)
_NESTING = 3
_PERSONAL_CODE = re.compile(r"002\w{24}")  # a producer who is an individual: it holds their ID or phone number
_SETTINGS_LINE = re.compile(r"^Steps: \d+, .*", re.MULTILINE)
_OTHER_WRITER = re.compile(r"Version: (stable-diffusion\.cpp|Fooocus)")


def tag_declarations(name: str, text: str) -> Iterator[Declaration]:
    name, text = name.lower().replace("usercomment", "comment"), text.strip("\0\ufeff \r\n")
    for names, pattern, generator in _MARKS:
        if name in names and pattern.fullmatch(text):
            yield Declaration(generator.source, Extent.GENERATED, generator.name)
    if name in ("parameters", "comment"):
        yield from _automatic1111_parameters(text)
    yield from _json_declarations(name, text, _NESTING)


def _json_declarations(name: str, value: object, nesting: int) -> Iterator[Declaration]:
    """Writers nest objects both as they are and as text, and some put a name before the text."""
    if name == "aigc_label_type" and str(value) in ("1", "2"):  # ByteDance's: the creator's word, or the platform's
        yield Declaration("bytedance", Extent.GENERATED, suspected=str(value) == "2")
    if isinstance(value, str) and (start := _JSON_START.match(value)):
        try:
            name, value = (start[1] or name).lower(), json.JSONDecoder(strict=False).raw_decode(value, start.end())[0]
        except (ValueError, RecursionError):
            return
    if not isinstance(value, dict) or nesting < 0:
        return
    fields = {key.lower(): inner for key, inner in value.items()}
    if graph := graph_of(fields):
        yield from filter(None, [graph_declaration(graph)])
        return
    if "aigc" in name or "contentproducer" in fields:
        yield from _aigc_label(fields)
    if fields.get("exporttype") == "generation":
        yield Declaration("bytedance", Extent.GENERATED, short_name(fields.get("product")))
    if generator := next((generator for names, generator in _SETTINGS if names <= fields.keys()), None):
        is_masked = any(map(fields.get, _MASKS)) or any(_MASKED_MODE.search(str(fields.get(key))) for key in _MODES)
        yield Declaration(generator.source, Extent.EDITED if is_masked else Extent.GENERATED, generator.name)
        return
    for key, inner in fields.items():
        yield from _json_declarations(key, inner, nesting - 1)


def _aigc_label(fields: _Fields) -> Iterator[Declaration]:
    """GB 45438-2025. Label 1 is the generator's word, 2 its publisher's, and 3 a platform's suspicion."""
    label, producer = str(fields.get("label")), short_name(fields.get("contentproducer"))
    if label in ("1", "2", "3"):
        is_personal = _PERSONAL_CODE.fullmatch(producer or "")
        yield Declaration("aigc", Extent.GENERATED, None if is_personal else producer, suspected=label == "3")


def _automatic1111_parameters(text: str) -> Iterator[Declaration]:
    """The prompt, and then a line of settings."""
    settings = "".join(_SETTINGS_LINE.findall(text)[-1:])
    if sum(f", {name}: " in settings for name in ("Sampler", "CFG scale", "Seed")) >= 2:
        generator = other[1] if (other := _OTHER_WRITER.search(settings)) else "Automatic1111"
        yield Declaration(
            "automatic1111", Extent.EDITED if ", Mask blur: " in settings else Extent.GENERATED, generator
        )
