"""The probe of what a picture looks like: half descriptions in words, and half a logistic regression."""

import hashlib
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from deepsift.serving.backend import InProcessBackend
from deepsift.serving.bundle import Bundle, Weights
from deepsift.serving.networks.catalogue import to_weights
from deepsift.serving.networks.generated.probe import AppearanceProbe
from deepsift.serving.networks.generated.siglip import SIGLIP_BASE
from deepsift.training.degrade import filtered, through_h264, through_still_format
from deepsift.training.generated.pictures import PictureCorpus
from deepsift.training.loop import Random
from deepsift.training.plan import TrainingPlan
from deepsift.training.sampling import balanced_weights
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.detectors.generated.appearance import ENCODER, PROBE, VIEW_SIZE, embedding_of
from deepsift.transforms.media.lazy_image import shrunk

_GENERATED = ("an ai generated image", "ai generated photo", "a midjourney image", "a stable diffusion image", "ai art")
_GENUINE = ("a real photo", "a photograph", "a video screenshot", "a photo taken with a camera", "an amateur photo")
_PHOTOGRAPHS = (*_GENUINE, "a stock photo")
_ARTWORKS = ("a painting", "a cartoon", "a video game screenshot", "a 3d render")
_TOKENS = 64  # the text tower knows no other length
_FEWEST = 200  # photographs of each class; a fit to fewer would understate the spread of genuine ones
_REGULARISATION = 0.003
_ASPECTS = (1, 4 / 3, 3 / 4, 16 / 9, 16 / 9, 9 / 16)


def train_probe(plan: TrainingPlan, genuine: PictureCorpus, fakes: PictureCorpus) -> Weights | None:
    """A base's stays as it is, since the thresholds for video rest on it and are not set again."""
    base = plan.base_weights(PROBE)
    if base or min(len(genuine), len(fakes)) < _FEWEST or not plan.recipe.pretrained:
        return base
    examples = [*genuine.examples, *fakes.examples]
    embeddings = plan.workspace.remember(
        "embeddings",
        (plan.inputs(examples), SIGLIP_BASE),
        lambda: embeddings_of([*genuine.pictures, *fakes.pictures], plan.seed),
    )
    is_fake = np.arange(len(examples)) >= len(genuine)
    return fitted(described_probe(), embeddings, is_fake, [example.dataset for example in examples])


def embeddings_of(pictures: Sequence[Image], seed: int) -> Array:
    models = InProcessBackend(Bundle(pretrained={ENCODER: SIGLIP_BASE}, settings={"integer_models": [ENCODER]}))

    def embedded(picture: Image) -> Array:
        rng = np.random.default_rng([seed, *hashlib.sha256(picture[::8, ::8].tobytes()).digest()[:8]])
        return embedding_of(shrunk(as_posted(picture, rng), VIEW_SIZE), models)

    return np.stack([embedded(picture) for picture in pictures])


def described_probe() -> AppearanceProbe:
    """From words alone. It takes the whole checkpoint, of 1.5 GB."""
    from transformers import AutoTokenizer, SiglipTextModel

    tokenizer = AutoTokenizer.from_pretrained(SIGLIP_BASE.repository)
    tower = SiglipTextModel.from_pretrained(SIGLIP_BASE.repository, use_kernels=False)

    def embedded(texts: Sequence[str]) -> torch.Tensor:
        tokens = tokenizer(list(texts), padding="max_length", max_length=_TOKENS, return_tensors="pt")["input_ids"]
        return torch.nn.functional.normalize(tower(tokens).pooler_output, dim=1)

    with torch.no_grad():
        artworks, photographs = embedded(_ARTWORKS), embedded(_PHOTOGRAPHS)
        direction = embedded(_GENERATED).mean(dim=0) - photographs[: len(_GENUINE)].mean(dim=0)
    probe = AppearanceProbe(len(direction), len(artworks), len(photographs))
    state = {"artworks.weight": artworks, "photographs.weight": photographs, "logit.weight": direction[None]}
    probe.load_state_dict(state | {"logit.bias": torch.zeros(1)})
    return probe


@torch.no_grad()
def fitted(probe: AppearanceProbe, embeddings: Array, is_fake: Array, datasets: Sequence[str]) -> Weights | None:
    """Adds a regression to the probe. Each counts alike, and the sum is in deviations of genuine photographs."""
    is_photo = probe(torch.tensor(embeddings))[1][:, 0].numpy() <= 0
    used = is_photo | ~is_fake  # or it would learn that artwork is generated
    photographs = embeddings[is_photo & ~is_fake]
    if min(len(photographs), (used & is_fake).sum()) < _FEWEST:
        return None
    weights = balanced_weights(np.ones(len(datasets)).tolist(), datasets)[used]
    weights *= len(weights) / 2 / np.bincount(is_fake[used], weights)[is_fake[used].astype(int)]
    scaler = StandardScaler().fit(embeddings[used])
    regression = LogisticRegression(C=_REGULARISATION).fit(scaler.transform(embeddings[used]), is_fake[used], weights)
    both = np.stack([probe.logit.weight[0].numpy(), regression.coef_[0] / scaler.scale_])
    direction = (both / (photographs @ both.T).std(axis=0)[:, None]).sum(axis=0)
    direction /= (photographs @ direction).std()
    probe.logit.weight[0] = torch.tensor(direction)
    probe.logit.bias[0] = -float(np.median(photographs @ direction))
    sizes = {"artworks": probe.artworks.out_features, "photographs": probe.photographs.out_features}
    example = {"embeddings": torch.tensor(embeddings[:1])}
    return to_weights(probe, {"features": embeddings.shape[1], **sizes}, example, ["logit", "artwork"])


def as_posted(picture: Image, rng: Random) -> Image:
    """Both classes get the same shapes, sizes and codecs, so that none of these tells them apart."""
    aspect = rng.choice(_ASPECTS)
    height = min(picture.shape[0], picture.shape[1] / aspect) * rng.uniform(0.8, 1)
    rows, columns = max(1, int(height)), max(1, int(height * aspect))
    top, left = (int(rng.uniform(0.2, 0.6) * spare) for spare in np.subtract(picture.shape[:2], (rows, columns)))
    scale = rng.uniform(240, 512) / min(rows, columns)
    size = [2 * round(side * scale / 2) for side in (columns, rows)]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    image = filtered(cv2.resize(picture[top : top + rows, left : left + columns], size, interpolation=method), rng)
    match rng.choice(["h264", "jpeg", "webp", "none"], p=[0.4, 0.35, 0.1, 0.15]):
        case "h264":
            return through_h264([image], int(rng.integers(20, 35)))[0]
        case "jpeg":
            return through_still_format(image, ".jpg", [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])
        case "webp":
            return through_still_format(image, ".webp", [cv2.IMWRITE_WEBP_QUALITY, int(rng.integers(60, 91))])
        case _:
            return image
