"""ComfyUI's graphs. It writes one into whatever it saves, so only a model that feeds that output declares AI."""

import re
from typing import Any, NamedTuple

from deepsift.transforms.detectors.provenance.values import Declaration, Extent


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Nodes by their class. Anyone can add classes, so a node's settings can show a model too.
_OUTPUTS = _any_of("save", "VideoCombine"), _any_of("preview")  # the second only if there is none of the first
_LOADS_MEDIA = _any_of("load.*(image|video|audio)", "(image|video|audio).*load")
_GENERATES = _any_of(
    r"(?<!re)(?<!up)(?<!down)sampler",
    r"(text|txt|image|img|frame) ?(to|2) ?(video|image|img|audio|speech)",
    r"Flux|OpenAI|Dall-?E|GPTImage|Gemini|Ideogram|Recraft|Stability|Kling|Runway|Luma(?![a-z_ ]?key|n)|Veo\d?Video",
    r"Seedream|Seedance|Minimax|Pixverse",
)
_ALTERS = _any_of(
    r"VAE ?Decode|Detailer|UpscaleWithModel|SDUpscale|SUPIR|SeedVR|Inpaint(?!.*(crop|stitch))",
    r"Face ?(Swap|Restore|Fusion)|ReActor|Roop|LivePortrait|Wav2Lip|LatentSync|SadTalker|MuseTalk|TTS(?![a-z])",
)
_MAKES_NOTHING = _any_of(
    r"rembg|rmbg|BiRefNet|background|matt(e|ing)|segment|SAM(?!p)|detect|depth|pose|caption|tagger|Florence",
    r"resolution|ImageScale|Note$|Primitive|save|preview",
)
_INPAINTS = _any_of("inpaint", "outpaint", "NoiseMask")
_WEIGHTS_FILE = re.compile(r"\.(safetensors|ckpt|pth?|gguf|onnx)$")
_NO_CONTENT = ("width", "height", "filename_prefix")  # inputs through which no picture or sound flows
_MUTED, _BYPASSED = 2, 4
_PASSED_ON = ("IMAGE", "LATENT", "VIDEO", "AUDIO")  # by a bypassed node


class _Node(NamedTuple):
    kind: str
    sources: list[str]
    settings: dict[Any, Any]


Graph = dict[str, _Node]


def graph_of(fields: dict[str, Any]) -> Graph:
    """From the graph that was run (`prompt`), or from the editor's (`workflow`). Empty if it is neither."""
    if isinstance(fields.get("nodes"), list) and fields.keys() & {"links", "last_node_id"}:
        return _editors_graph(fields)
    graph = {}
    for number, node in fields.items():
        if isinstance(node, dict) and isinstance(kind := node.get("class_type"), str):
            inputs = node["inputs"] if isinstance(node.get("inputs"), dict) else {}
            links = [link for name, link in inputs.items() if isinstance(link, list) and name not in _NO_CONTENT]
            graph[number] = _Node(kind[:100], [str(link[0]).lower() for link in links if link], inputs)
    return graph


def graph_declaration(graph: Graph) -> Declaration | None:
    nodes = _feeding_output(graph)
    models = [node for node in nodes if not _MAKES_NOTHING.search(node.kind)]
    generates = any(_GENERATES.search(node.kind) or _takes_prompt(node) for node in models)
    if not generates and not any(_ALTERS.search(node.kind) or _names_weights(node) for node in models):
        return None
    kinds = [node.kind for node in nodes]
    edits = any(map(_LOADS_MEDIA.search, kinds)) and (any(map(_INPAINTS.search, kinds)) or not generates)
    return Declaration("comfyui", Extent.EDITED if edits else Extent.GENERATED, "ComfyUI")


def _editors_graph(fields: dict[str, Any]) -> Graph:
    origins = {str(link[0]): str(link[1]) for link in _items(fields.get("links"), list) if len(link) > 1}
    graph = {}
    for node in _items(fields["nodes"], dict):
        inputs = [entry for entry in _items(node.get("inputs"), dict) if entry.get("name") not in _NO_CONTENT]
        kind, settings = str(node.get("type"))[:100], dict(enumerate(_items(node.get("widgets_values"), str)))
        if node.get("mode") == _BYPASSED:
            kind, settings, inputs = "", {}, [entry for entry in inputs if entry.get("type") in _PASSED_ON]
        if node.get("mode") != _MUTED:
            sources = [origins[link] for entry in inputs if (link := str(entry.get("link"))) in origins]
            graph[str(node.get("id"))] = _Node(kind, sources, settings)
    return graph


def _feeding_output(graph: Graph) -> list[_Node]:
    """All of them where no output is known. Of several outputs, nothing tells which one this file is."""
    outputs = ([key for key, node in graph.items() if node.sources and kind.search(node.kind)] for kind in _OUTPUTS)
    pending, reached = next(filter(None, outputs), list(graph)), {}
    while pending:
        if (key := pending.pop()) in graph and key not in reached:
            reached[key] = graph[key]
            pending += graph[key].sources
    return list(reached.values())


def _takes_prompt(node: _Node) -> bool:
    """As the nodes do that call a hosted model."""
    return "prompt" in node.settings and bool(node.settings.keys() & {"seed", "model", "aspect_ratio"})


def _names_weights(node: _Node) -> bool:
    return any(isinstance(value, str) and _WEIGHTS_FILE.search(value) for value in node.settings.values())


def _items(values: object, kind: type) -> list[Any]:
    return [value for value in values if isinstance(value, kind)] if isinstance(values, list) else []
