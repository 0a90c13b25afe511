"""Declarations in named text: China's AIGC label, ComfyUI's graph and Automatic1111's parameters.

Each must have its proper structure and be in a field where its writer puts it, so prose never counts.
"""

import json
import re
from typing import Any

from deepsift.transforms.detectors.provenance.values import Declaration, Extent, short_name

_COMMENTS = ("comment", "usercomment")
_PERSONAL_CODE = re.compile(r"002\w{24}")  # a producer who is an individual: it holds their ID or phone number
_SETTINGS_LINE = re.compile(r"^Steps: \d+, .*", re.MULTILINE)

# ComfyUI's nodes, by their class.
_LOADS_MEDIA = re.compile(r"Load(Image|Video|Audio)")
_USES_NO_MODEL = re.compile(
    r"(VHS_)?(Load|Save|Preview)(Animated)?(Image|Video|Audio|WEBM|WEBP|PNG)\w*|VHS_VideoCombine|VHS_VideoInfo"
    r"|Image(Scale\w*|Crop|Invert|Batch|Blur|Sharpen|Flip|Rotate|Stitch)|CreateVideo|GetVideoComponents"
    r"|(Markdown)?Note|Reroute|Primitive\w*"
)
_INPAINTS = re.compile(r"inpaint|outpaint|NoiseMask", re.IGNORECASE)
_GENERATES = re.compile(r"sampler|(to|2)(video|image)", re.IGNORECASE)


def tag_declaration(name: str, text: str) -> Declaration | None:
    name, text = name.lower(), text.strip("\0\ufeff \r\n")
    if "aigc" in name:
        return _aigc_label(_json_object(text))
    if name in ("prompt", "workflow"):
        return _comfyui_graph(_json_object(text))
    if name == "parameters":
        return _automatic1111_parameters(text)
    if name in _COMMENTS:
        fields = _json_object(text)
        return (
            (_aigc_label(fields) if fields.keys() & {"AIGC", "ContentProducer"} else None)
            or _comfyui_graph(_json_object(fields.get("prompt") or fields.get("workflow") or fields))
            or _automatic1111_parameters(text)
        )
    return None


def _json_object(value: object) -> dict[str, Any]:
    """Writers nest objects both as they are and as strings."""
    try:
        parsed = json.loads(value, strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _aigc_label(fields: dict[str, Any]) -> Declaration | None:
    """GB 45438-2025. Label 1 is the generator's word, 2 its publisher's, and 3 a platform's suspicion."""
    fields = _json_object(fields.get("AIGC", fields))
    label, producer = str(fields.get("Label")), short_name(fields.get("ContentProducer"))
    if label not in ("1", "2", "3"):
        return None
    is_personal = _PERSONAL_CODE.fullmatch(producer or "")
    return Declaration("aigc", Extent.GENERATED, None if is_personal else producer, suspected=label == "3")


def _comfyui_graph(graph: dict[str, Any]) -> Declaration | None:
    classes = _node_classes(graph)
    loads_media = any(map(_LOADS_MEDIA.search, classes))
    if not classes or (loads_media and all(map(_USES_NO_MODEL.fullmatch, classes))):
        return None
    edits = loads_media and (any(map(_INPAINTS.search, classes)) or not any(map(_GENERATES.search, classes)))
    return Declaration("comfyui", Extent.EDITED if edits else Extent.GENERATED, "ComfyUI")


def _node_classes(graph: dict[str, Any]) -> set[str]:
    """Of the graph that was run (`prompt`), or of the editor's (`workflow`) without its muted and bypassed nodes."""
    match graph:
        case {"nodes": list(nodes)} if graph.keys() & {"links", "last_node_id"}:
            classes = [node.get("type") for node in nodes if isinstance(node, dict) and node.get("mode") not in (2, 4)]
        case _:
            classes = [node.get("class_type") for node in graph.values() if isinstance(node, dict)]
    return {name for name in classes if isinstance(name, str)}


def _automatic1111_parameters(text: str) -> Declaration | None:
    """The prompt, and then a line of settings."""
    settings = "".join(_SETTINGS_LINE.findall(text)[-1:])
    if sum(f", {name}: " in settings for name in ("Sampler", "CFG scale", "Seed")) < 2:
        return None
    generator = "stable-diffusion.cpp" if "Version: stable-diffusion.cpp" in settings else "Automatic1111"
    return Declaration("automatic1111", Extent.EDITED if ", Mask blur: " in settings else Extent.GENERATED, generator)
