"""Crops of the suspect mouth, with a heat map where its look counted."""

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.detectors.evidence import Case, Figure, grad_cam
from deepsift.transforms.detectors.lip.mouth import mouth_crop


def figures(case: Case) -> list[Figure]:
    def draw(image: Image) -> tuple[Image, Array | None] | None:
        if (landmarks := case.face_in(image)) is None:
            return None
        crop = mouth_crop(image, landmarks)
        if case.network is None or not case.rule.weights.get("lip_look"):
            return crop, None
        sub_models = case.network("lip_sub_models")
        return crop, grad_cam(case.network("mouth_encoder"), lambda mean: sub_models(mean.expand(1, 2, -1))[0], crop)

    return list(case.frames(draw))
