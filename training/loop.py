"""The one optimisation loop: AdamW, warm-up and cosine decay, averaged weights, checkpoints."""

import copy
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import joblib
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from deepsift.training.workspace import save_atomically

Model = TypeVar("Model", bound=nn.Module)
Batch = TypeVar("Batch")
Random = np.random.Generator

_CHECKPOINT_SECONDS = 60
_WARM_UP_SHARE = 0.03
_AVERAGED_SHARE = 0.1


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    weight_decay: float = 0.01


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def tensor(values: object) -> Tensor:
    """An array or a list of arrays on the training device, with floats in single precision."""
    result = torch.as_tensor(np.asarray(values), device=device())
    return result.float() if result.is_floating_point() else result


def fast_type() -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than single precision."""
    native = torch.cuda.is_bf16_supported() if torch.cuda.is_available() else torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def fast_precision() -> torch.autocast:
    return torch.autocast(device().type, torch.bfloat16, enabled=fast_type() == torch.bfloat16)


def fit(
    model: Model,
    loss_of_step: Callable[[Model, Random], Tensor],
    schedule: Schedule,
    seed: int,
    checkpoint: Path,
) -> Model:
    """`fit_to_batches`, for a loss that draws its own examples."""
    return fit_to_batches(model, lambda rng: rng, loss_of_step, schedule, seed, checkpoint, workers=0)


def spare_cores() -> int:
    """Those that training leaves free for making examples."""
    return max(0, joblib.cpu_count() - 2) if device().type == "cuda" else 0


def fit_to_batches(
    model: Model,
    draw_batch: Callable[[Random], Batch],
    loss_of_batch: Callable[[Model, Batch], Tensor],
    schedule: Schedule,
    seed: int,
    checkpoint: Path,
    workers: int,
) -> Model:
    """Minimise the loss, and leave `model` with the moving average of its weights.

    Each step's randomness comes from the seed and its number, so a resumed run continues exactly.
    """
    model.to(device())
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(learning, weight_decay=schedule.weight_decay, fused=True)
    average, done = copy.deepcopy(model.state_dict()), 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device())
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        average, done = saved["average"], saved["done"]

    def save(done: int) -> None:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "average": average, "done": done}
        save_atomically(checkpoint, lambda unfinished: torch.save(state, unfinished))

    model.train()
    saved_at, recent_loss = time.monotonic(), 0.0
    name = checkpoint.parent.name.replace("_", " ")
    batches = made_ahead(
        lambda step: draw_batch(np.random.default_rng([seed, step])), range(done, schedule.steps), workers
    )
    progress = tqdm(batches, name, initial=done, total=schedule.steps, mininterval=2)
    for step, batch in enumerate(progress, start=done):
        torch.manual_seed(seed + step)
        optimizer.param_groups[0]["lr"] = _learning_rate(schedule, step)
        optimizer.zero_grad()
        loss = loss_of_batch(model, batch)
        loss.backward()
        nn.utils.clip_grad_norm_(learning, 5.0, error_if_nonfinite=True)
        optimizer.step()
        _move_towards(average.values(), model.state_dict().values(), 1 / (1 + _AVERAGED_SHARE * step))
        recent_loss += (loss.item() - recent_loss) / min(1 + step - done, 100)
        progress.set_postfix(loss=f"{recent_loss:.3f}", refresh=False)
        if time.monotonic() - saved_at > _CHECKPOINT_SECONDS or step + 1 == schedule.steps:
            save(step + 1)
            saved_at = time.monotonic()
    model.load_state_dict(average)
    return model.eval()


def made_ahead(make: Callable[[int], Batch], numbers: Sequence[int], workers: int) -> Iterable[Batch]:
    """`make` of each number in order, in forked workers if there are any. Those cannot use CUDA."""
    if not workers:
        return map(make, numbers)
    cv2.setNumThreads(1)  # its thread pool does not survive a fork
    return DataLoader(
        numbers,  # type: ignore[arg-type]
        batch_size=None,
        num_workers=workers,
        collate_fn=make,  # type: ignore[arg-type]
        multiprocessing_context="fork",
    )


def _learning_rate(schedule: Schedule, step: int) -> float:
    warmed = min(1.0, (step + 1) / (_WARM_UP_SHARE * schedule.steps))
    return schedule.learning_rate * warmed * (0.525 + 0.475 * math.cos(math.pi * step / schedule.steps))


def _move_towards(averages: Iterable[Tensor], values: Iterable[Tensor], share: float) -> None:
    floats = [pair for pair in zip(averages, values, strict=True) if pair[0].is_floating_point()]
    torch._foreach_lerp_([average for average, _ in floats], [value for _, value in floats], share)
