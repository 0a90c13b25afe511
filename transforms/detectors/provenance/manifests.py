"""C2PA manifests, with those of their ingredients."""

import io
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import c2pa

from deepsift.transforms.detectors.provenance.iptc import extent_of
from deepsift.transforms.detectors.provenance.reading import C2PA, bounded
from deepsift.transforms.detectors.provenance.values import Declaration, Extent, Manifest, Signature, short_name

MAX_VERIFIED_BYTES = 2**28  # verifying hashes the whole file

_CONTENT_HASHES = ("assertion.dataHash.", "assertion.bmffHash.", "assertion.boxesHash.")
_ORIGINS = ("c2pa.created", "c2pa.opened")  # the actions that speak of the whole content

_Json = dict[str, Any]


def read_manifest(file: BinaryIO, extracted: bytes = b"") -> tuple[Manifest, list[Declaration]]:
    """The active manifest, and what it and its ingredients declare, whether or not the signature holds.

    c2pa refuses some damaged containers that still play. The store that was `extracted` from them is then read alone.
    """
    is_small = file.seek(0, os.SEEK_END) <= MAX_VERIFIED_BYTES
    store = (
        (is_small and _read_store(file, verify=True))
        or _read_store(file, verify=False)
        or _read_store(io.BytesIO(extracted), verify=False, kind=C2PA)
    )
    active = store.get("manifests", {}).get(store.get("active_manifest"))
    if active is None:
        return Manifest(Signature.UNREADABLE), []
    certificate = active.get("signature_info", {})
    signer = short_name(certificate.get("issuer") or certificate.get("common_name"))
    return Manifest(_signature(store), signer, _program(active)), list(_declarations(store))


def _read_store(file: BinaryIO, *, verify: bool, kind: str | None = None) -> _Json:
    settings = {
        "verify": {"verify_after_reading": verify, "remote_manifest_fetch": False, "ocsp_fetch": False},
        # An identity assertion names a host to ask for its key, whatever the two settings above say.
        "core": {"decode_identity_assertions": False, "allowed_network_hosts": []},
    }
    stream = bounded(file, MAX_VERIFIED_BYTES * (4 if verify else 1))
    with c2pa.Context.from_dict(settings) as context:
        try:
            with c2pa.Reader(kind, stream, context=context) as reader:
                store: _Json = json.loads(reader.json())
        except (c2pa.C2paError, ValueError, RecursionError):
            return {}
    return store


def _signature(store: _Json) -> Signature:
    """The store's own state is `Invalid` for an honest file whose certificate has expired, so it is not used."""
    results = store.get("validation_results", {}).get("activeManifest", {})
    passed, failed = ({status["code"] for status in results.get(kind, [])} for kind in ("success", "failure"))
    faults = {code for code in failed if code.endswith((".mismatch", ".missing"))}
    if any(not code.startswith(_CONTENT_HASHES) for code in faults):
        return Signature.BROKEN
    if faults:
        return Signature.CONTENT_CHANGED
    is_bound = any(code.startswith(_CONTENT_HASHES) for code in passed)
    return Signature.HOLDS if is_bound and "claimSignature.validated" in passed else Signature.UNCHECKED


def _declarations(store: _Json) -> Iterator[Declaration]:
    """A file is what its parent was. Any other generated ingredient makes it generated in part."""
    pending = [(store["active_manifest"], True)]
    for label, is_whole in pending:
        manifest = store["manifests"].get(label, {})
        for declaration in _own_declarations(manifest):
            yield declaration if is_whole else replace(declaration, extent=Extent.EDITED)
        for ingredient in manifest.get("ingredients", []):
            is_parent = is_whole and ingredient.get("relationship") == "parentOf"
            if extent := _source_type(ingredient):
                yield Declaration("c2pa", extent if is_parent else Extent.EDITED)
            if (following := (ingredient.get("active_manifest"), is_parent)) not in pending:
                pending.append(following)


def _own_declarations(manifest: _Json) -> Iterator[Declaration]:
    for assertion in manifest.get("assertions", []):
        label, data = assertion["label"], assertion.get("data")
        if not isinstance(data, dict):
            continue
        if label.startswith("c2pa.actions"):
            for action in _actions(data):
                if extent := _source_type(action) or _source_type(action.get("parameters")):
                    generator = _name(action.get("softwareAgent")) or _program(manifest)
                    yield Declaration("c2pa", extent if action.get("action") in _ORIGINS else Extent.EDITED, generator)
        elif label.startswith(("stds.iptc", "c2pa.metadata", "cawg.metadata")) and (extent := _source_type(data)):
            yield Declaration("c2pa", extent, _program(manifest))


def _actions(assertion: _Json) -> Iterator[_Json]:
    """Each action, completed from its templates and from the list of software agents."""
    agents = dict(enumerate(_objects(assertion.get("softwareAgents"))))
    templates = {str(template.get("action")): template for template in _objects(assertion.get("templates"))}
    for stated in _objects(assertion.get("actions")):
        action = templates.get("*", {}) | templates.get(str(stated.get("action")), {}) | stated
        index = action.get("softwareAgentIndex")
        yield {"softwareAgent": agents.get(index) if isinstance(index, int) else None} | action


def _source_type(fields: object) -> Extent | None:
    """The key's spelling depends on the place, as in `digitalSourceType` and `Iptc4xmpExt:DigitalSourceType`."""
    for key, value in fields.items() if isinstance(fields, dict) else ():
        if key.lower().replace("_", "").endswith("digitalsourcetype") and (extent := extent_of(value)):
            return extent
    return None


def _program(manifest: _Json) -> str | None:
    programs = _objects(manifest.get("claim_generator_info"))
    return _name(programs[0] if programs else manifest.get("claim_generator"))


def _name(agent: object) -> str | None:
    return short_name(agent.get("name") if isinstance(agent, dict) else agent)


def _objects(value: object) -> list[_Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
