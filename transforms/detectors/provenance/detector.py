"""The provenance detector: a file that says it was made with generative AI is taken at its word."""

import contextlib
from typing import ClassVar

from deepsift.transforms.common.errors import InspectionError
from deepsift.transforms.common.record import Fact, Span
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors.interface import Detector, Explanation, Findings
from deepsift.transforms.detectors.provenance.declarations import read_declarations
from deepsift.transforms.detectors.provenance.values import Declarations, Extent
from deepsift.transforms.perception.file import UploadFile
from deepsift.transforms.perception.summary import Perceived

_DECLARED_LOGIT = 8.0


class ProvenanceDetector(Detector):
    branch = "provenance"
    explanation = Explanation(
        "the file says that it was made with generative AI", "Anyone can write a label into a genuine file."
    )
    reasons: ClassVar = {
        "declares_ai": explanation,
        "declares_ai_edit": Explanation(
            "the file says that a part of it was edited with generative AI",
            "Phones write this label when a passer-by or a blemish is erased from a genuine photograph.",
        ),
    }
    signals: ClassVar = {
        "provenance_declared": "The file says that it was made with generative AI",
        "provenance_edited": "The file says that a part was edited with generative AI",
    }
    facts: ClassVar = {
        "declares_ai": "Whether the file says that generative AI was used",
        "declared_in": "Where in the file it says so",
        "ai_extent": "Whether it was wholly generated, or only edited with AI",
        "generator": "The generator that it names",
        "signer": "Who signed its Content Credentials label; anyone can choose this name",
        "signed_with": "The camera or program that wrote that label",
        "signature": "Whether that label's signature holds",
    }

    _found: Declarations | None = None

    def on_file(self, file: UploadFile) -> None:
        with contextlib.suppress(InspectionError):
            self._found = file.inspect(read_declarations)

    def finish(self, perceived: Perceived) -> Findings:  # noqa: ARG002
        if self._found is None:
            return Findings(abstentions=self.abstain("unreadable_metadata"))
        facts = _facts(self._found)
        if not self._found.ai or not self._found.declares_ai:
            return Findings(abstentions=self.abstain("no_declaration"), facts=facts)
        signal = "provenance_edited" if self._found.ai.extent is Extent.EDITED else "provenance_declared"
        # A declaration speaks of the file, not of a stretch of time.
        return Findings([Span(self.branch, None, 0.0, 0.0, signals_from(**{signal: _DECLARED_LOGIT}))], facts=facts)


def _facts(found: Declarations) -> list[Fact]:
    values: dict[str, str | None] = {}
    if ai := found.ai:
        values |= {
            "declares_ai": "suspected" if ai.suspected else "true",
            "declared_in": ai.source,
            "ai_extent": ai.extent,
            "generator": ai.generator,
        }
    if manifest := found.manifest:
        values |= {"signer": manifest.signer, "signed_with": manifest.signed_with, "signature": manifest.signature}
    return [Fact(name, str(value)) for name, value in values.items() if value]
