"""Embedders that put a face and its own voice close together (Mittal et al., 2020)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_EMBEDDING = 16
_MEMORY_STEPS = 12


class MemoryFusion(nn.Module):
    """A memory fusion network (Zadeh et al., 2018): an LSTM for each view, attention on how their
    cells change, and a gated memory across the views."""

    def __init__(self, views: Sequence[int], width: int) -> None:
        super().__init__()
        self.views, self.width = list(views), width
        self.cells = nn.ModuleList(nn.Linear(view + width, 4 * width) for view in views)
        both = 2 * width * len(views)
        self.attend, self.propose, self.gates = (
            nn.Linear(both, both),
            nn.Linear(both, width),
            nn.Linear(both + width, 2 * width),
        )
        self.embed = nn.Linear(width * (len(views) + 1), _EMBEDDING)

    def forward(self, series: Tensor) -> Tensor:
        # A fixed number of steps keeps the unrolled loop the same for every length.
        smooth = functional.avg_pool1d(series.transpose(1, 2), 9, stride=1, padding=4)
        steps = functional.interpolate(smooth, size=_MEMORY_STEPS, mode="linear")
        memory = torch.zeros_like(series[:, 0, :1]).expand(-1, self.width)
        outputs, cells = [memory] * len(self.views), [memory] * len(self.views)
        for step in range(_MEMORY_STEPS):
            before = list(cells)
            for view, values in enumerate(steps[:, :, step].split(self.views, dim=1)):
                enter, keep, show, new = self.cells[view](torch.cat([values, outputs[view]], dim=1)).chunk(4, dim=1)
                cells[view] = keep.sigmoid() * cells[view] + enter.sigmoid() * new.tanh()
                outputs[view] = show.sigmoid() * cells[view].tanh()
            change = torch.cat([*before, *cells], dim=1)
            attended = change * self.attend(change).softmax(dim=1) * change.shape[1]
            keep, enter = self.gates(torch.cat([attended, memory], dim=1)).sigmoid().chunk(2, dim=1)
            memory = keep * memory + enter * self.propose(attended).tanh()
        return functional.normalize(self.embed(torch.cat([*outputs, memory], dim=1)), dim=1)


class Embedder(nn.Module):
    """Batch × steps × channels to a unit vector for each step (modality) and for the whole (emotion)."""

    def __init__(self, views: Sequence[int], width: int, emotion: bool) -> None:
        super().__init__()
        self.modality = nn.Sequential(
            nn.Conv1d(sum(views), width, 5, padding=2),
            nn.GELU(),
            nn.Dropout(0.2),
            nn.Conv1d(width, width, 5, padding=4, dilation=2),
            nn.GELU(),
            nn.Conv1d(width, _EMBEDDING, 1),
        )
        self.emotion = MemoryFusion(views, width) if emotion else None

    def forward(self, series: Tensor) -> tuple[Tensor, ...]:
        steps = self.modality(series.transpose(1, 2)).transpose(1, 2)
        # What stays the same throughout says who speaks, not whether face and voice belong together.
        modality = functional.normalize(steps - steps.mean(dim=1, keepdim=True), dim=2)
        return (modality,) if self.emotion is None else (modality, self.emotion(series))
