"""Training the sub-models on the encoded onsets."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from deepsift.serving.networks.images import ImageEncoder
from deepsift.serving.networks.lip.mouth import PhonemeSubModels
from deepsift.training.crops import encode_crops
from deepsift.training.lip.onsets import Onset
from deepsift.training.loop import Random, Schedule, fit, tensor

_ONSETS_PER_STEP = 64
_OWN_PENALTY = 5.0  # a viseme has few examples, so its sub-model stays near the shared one


def encode_onsets(encoder: ImageEncoder, onsets: Iterable[Onset], total: int) -> list[Onset]:
    """The onsets, with features in place of their crops."""
    return [
        onset._replace(crops=encode_crops(encoder, onset.crops))
        for onset in tqdm(onsets, "mouth onsets", total, mininterval=2)
    ]


def train_sub_models(
    model: PhonemeSubModels,
    onsets: Sequence[Onset],
    visemes: list[str],
    methods: list[str],
    schedule: Schedule,
    seed: int,
    checkpoint: Path,
) -> None:
    features, labels = tensor([onset.crops for onset in onsets]), tensor([float(onset.is_fake) for onset in onsets])
    is_own = tensor([[float(onset.viseme == viseme) for viseme in visemes] for onset in onsets])
    method = tensor([methods.index(onset.method) if onset.method in methods else -1 for onset in onsets])

    def loss(model: PhonemeSubModels, rng: Random) -> Tensor:
        batch = tensor(rng.integers(len(onsets), size=_ONSETS_PER_STEP))
        summary = functional.dropout(model.summary(features[batch]), 0.2)
        logits = model.shared(summary)[:, 0] + (model.own(summary) * is_own[batch]).sum(dim=1)
        total = (
            functional.binary_cross_entropy_with_logits(logits, labels[batch])
            + _OWN_PENALTY * model.own.weight.square().sum()
        )
        if model.method is not None and (method[batch] >= 0).any():
            total = total + functional.cross_entropy(model.method(summary), method[batch], ignore_index=-1)
        result: Tensor = total
        return result

    fit(model, loss, schedule, seed, checkpoint)
