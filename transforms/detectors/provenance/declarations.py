"""Reading what a file declares. This runs in the decoder's process."""

from typing import BinaryIO

from deepsift.transforms.detectors.provenance.containers import read_tags
from deepsift.transforms.detectors.provenance.manifests import read_manifest
from deepsift.transforms.detectors.provenance.reading import C2PA, XMP
from deepsift.transforms.detectors.provenance.stealth import hidden_texts
from deepsift.transforms.detectors.provenance.tags import tag_declarations
from deepsift.transforms.detectors.provenance.values import Declaration, Declarations, Extent
from deepsift.transforms.detectors.provenance.watermark import watermarked_by
from deepsift.transforms.detectors.provenance.xmp import xmp_declarations

_PARSED_XMP_BYTES = 2**24


def read_declarations(file: BinaryIO) -> Declarations:
    """What a picture, video or sound says of its origin. Metadata that cannot be read says nothing."""
    found: list[Declaration] = []
    store, xmp_room = None, _PARSED_XMP_BYTES
    for name, data in read_tags(file):
        if name == C2PA:
            store = store or data
        elif name.lower() == XMP:
            found += xmp_declarations(data[:xmp_room])
            xmp_room = max(xmp_room - len(data), 0)
        else:
            found += tag_declarations(name, data.decode(errors="replace"))
    if not found:
        found = [said for text in hidden_texts(file) for said in tag_declarations("parameters", text)]
    if not found and (generator := watermarked_by(file)):
        found = [Declaration("watermark", Extent.GENERATED, generator)]
    manifest = None
    if store is not None:
        manifest, signed = read_manifest(file, store)
        found = signed + found
    return Declarations(max(found, key=_strength, default=None), manifest)


def _strength(declaration: Declaration) -> tuple[bool, bool, bool]:
    return not declaration.suspected, declaration.extent is Extent.GENERATED, declaration.generator is not None
