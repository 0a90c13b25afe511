"""The one optimisation loop: AdamW, warm-up and cosine decay, averaged weights, checkpoints."""

import copy
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from deepsift.training.workspace import save_atomically

Model = TypeVar("Model", bound=nn.Module)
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


def fast_precision() -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it is slower than single precision."""
    native = torch.cuda.is_bf16_supported() if torch.cuda.is_available() else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device().type, torch.bfloat16, enabled=native)


def fit(
    model: Model,
    loss_of_step: Callable[[Model, Random], Tensor],
    schedule: Schedule,
    seed: int,
    checkpoint: Path,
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
    progress = tqdm(range(done, schedule.steps), name, initial=done, total=schedule.steps, mininterval=2)
    for step in progress:
        torch.manual_seed(seed + step)
        optimizer.param_groups[0]["lr"] = _learning_rate(schedule, step)
        optimizer.zero_grad()
        loss = loss_of_step(model, np.random.default_rng([seed, step]))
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


def _learning_rate(schedule: Schedule, step: int) -> float:
    warmed = min(1.0, (step + 1) / (_WARM_UP_SHARE * schedule.steps))
    return schedule.learning_rate * warmed * (0.525 + 0.475 * math.cos(math.pi * step / schedule.steps))


def _move_towards(averages: Iterable[Tensor], values: Iterable[Tensor], share: float) -> None:
    for average, value in zip(averages, values, strict=True):
        if average.is_floating_point():
            average.lerp_(value, share)
