from typing import ClassVar

import numpy as np

from deepsift.transforms.common.record import Fact, Span
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors.interface import Cost, Detector, Explanation, Findings
from deepsift.transforms.media.lazy_image import shrunk


class GlareDetector(Detector):
    branch = "glare"
    networks = ("glare_meter",)
    cost = Cost(video_second=0.5)
    explanation = Explanation("the picture is blindingly bright", "Snow and slides are bright too.")
    reasons: ClassVar = {"too_bright": explanation}
    signals: ClassVar = {"glare_level": "Mean brightness of the sampled frames"}
    facts: ClassVar = {"frames_measured": "How many frames were measured"}

    def __init__(self, models, settings):
        super().__init__(models, settings)
        self.logits = []

    def on_frame(self, scene):
        if scene.is_sampled:
            small = shrunk(scene.picture, (32, 32))
            self.logits.append(self.models.run("glare_meter", pictures=small[None])["logit"])

    def finish(self, perceived):
        if not self.logits:
            return Findings(abstentions=self.abstain(perceived.why_no_picture))
        span = Span(self.branch, None, 0, perceived.video_seconds, signals_from(glare_level=np.mean(self.logits)))
        return Findings([span], facts=[Fact("frames_measured", str(len(self.logits)))])
