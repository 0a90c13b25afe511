"""The sounds that the speech models learn from: genuine excerpts, labelled fakes, and each kind of synthesis."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deepsift.training.labels import LabelsError
from deepsift.training.plan import TrainingPlan
from deepsift.training.speech.corpus import TEXT_TO_SPEECH, as_scanned, excerpts, load_speech, synthesise
from deepsift.training.speech.recipe import PRESETS
from deepsift.training.speech.store import remember_each
from deepsift.transforms.common.arrays import Array, Samples

GENUINE, LABELLED = "genuine", "labelled"
LABELLED_NEURAL = "labelled_neural"  # listed with a method such as "neural:kokoro"

_NEURAL = ("neural_codec", "stretched_codec", TEXT_TO_SPEECH, LABELLED_NEURAL)
_USES_OF_A_LABELLED_FAKE = 4


class Kind(NamedTuple):
    name: str
    sounds: Sequence[Samples]
    first: int  # a resynthesis has the number of its original, and with it the same room, noise and codec
    depends_on: list[object]


def teaches(kind: str, *, neural: bool) -> bool:
    """Whether the signals for neural synthesis, or else those for classical vocoders, learn from this kind."""
    return kind in (GENUINE, LABELLED) or (kind in _NEURAL) == neural


def kinds_of_speech(plan: TrainingPlan) -> list[Kind]:
    recipe = plan.recipe.of(PRESETS)
    recordings = load_speech(plan.learn_from, plan.workspace)
    genuine, fakes = ([r for r in recordings if r.example.is_fake_in("speech") == side] for side in (False, True))
    if not genuine:
        raise LabelsError("the speech detector needs real files with speech")
    inputs = [plan.inputs([recording.example for recording in recordings]), recipe.genuine]
    sources = excerpts(genuine, recipe.genuine, plan.rng(GENUINE))
    kinds, first = [Kind(GENUINE, sources, 0, [inputs, GENUINE])], 0
    for name, count in recipe.synthetic.items():
        depends_on = [name, plan.seed if name == TEXT_TO_SPEECH else [inputs, first]]
        make = functools.partial(_synthetic, name, sources, first, plan.seed)
        made = remember_each(plan.workspace, f"{name}_speech", depends_on, count, make)
        # Neural fakes are slow to make, so each is heard in two surroundings.
        kinds.append(Kind(name, made * (2 if name in _NEURAL else 1), first, [depends_on, count, first]))
        first += count
    for name in (LABELLED, LABELLED_NEURAL):
        files = [r for r in fakes if r.example.method.startswith("neural:") == (name == LABELLED_NEURAL)]
        count = min(recipe.labelled_fakes, _USES_OF_A_LABELLED_FAKE * len(files))
        kinds.append(Kind(name, excerpts(files, count, plan.rng(name)), first, [inputs, name, count, first]))
        first += count
    return [kind for kind in kinds if kind.sounds]


def heard(plan: TrainingPlan, kind: Kind, times: int = 1) -> list[Array]:
    """The windows that scans would judge, had each sound been through the world so many times."""

    def window(number: int) -> Array:
        turn, index = divmod(number, len(kind.sounds))
        found = as_scanned(kind.sounds[index], np.random.default_rng([plan.seed, turn, kind.first + index]))
        return found.samples.astype(np.float16) if found else np.empty(0, np.float16)

    windows = remember_each(plan.workspace, f"{kind.name}_windows", kind.depends_on, times * len(kind.sounds), window)
    return [samples for samples in windows if len(samples)]


def _synthetic(kind: str, sources: Sequence[Samples], first: int, seed: int, number: int) -> Samples:
    rng = np.random.default_rng([seed, number, *kind.encode()])
    return synthesise(kind, sources[(first + number) % len(sources)], rng)
