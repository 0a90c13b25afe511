"""IPTC's vocabulary of digital source types, which both XMP and C2PA use."""

import re

from deepsift.transforms.detectors.provenance.values import Extent

# The others are not generative AI, among them algorithmicMedia, algorithmicallyEnhanced and computationalCapture.
_EXTENTS = {
    "trainedalgorithmicmedia": Extent.GENERATED,
    "compositewithtrainedalgorithmicmedia": Extent.EDITED,
    "compositesynthetic": Extent.EDITED,
}


def extent_of(source_type: object) -> Extent | None:
    """What a term says of AI, whether it is written as a URI, as a QCode or bare."""
    if not isinstance(source_type, str):
        return None
    return _EXTENTS.get(re.split("[/:]", source_type.strip()[-64:])[-1].lower())
