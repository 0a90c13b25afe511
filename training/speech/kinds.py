"""The sounds that the speech models learn from: genuine excerpts, labelled fakes, and each kind of synthesis."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from deepsift.training.labels import LabelsError
from deepsift.training.plan import TrainingPlan
from deepsift.training.speech.corpus import TEXT_TO_SPEECH, excerpts, load_speech, synthesise
from deepsift.transforms.arrays import Samples

GENUINE, LABELLED = "genuine", "labelled"

_NEURAL = ("neural_codec", "stretched_codec", TEXT_TO_SPEECH)
_USES_OF_A_LABELLED_FAKE = 4


class Kind(NamedTuple):
    name: str
    sounds: Callable[[], Sequence[Samples]]
    first: int  # a resynthesis has the number of its original, and with it the same room, noise and codec
    depends_on: list[object]


def teaches(kind: str, *, neural: bool) -> bool:
    """Whether the signals for neural synthesis, or else those for classical vocoders, learn from this kind."""
    return kind in (GENUINE, LABELLED) or (kind in _NEURAL) == neural


def kinds_of_speech(plan: TrainingPlan) -> list[Kind]:
    recipe, workspace = plan.recipe.speech, plan.workspace
    recordings = load_speech(plan.learn_from, workspace)
    genuine, fakes = ([r for r in recordings if r.example.is_fake_in("speech") == side] for side in (False, True))
    if not genuine:
        raise LabelsError("the speech branch needs real files with speech")
    inputs = [plan.inputs([recording.example for recording in recordings]), recipe.genuine]
    sources = excerpts(genuine, recipe.genuine, plan.rng(GENUINE))
    labelled = excerpts(fakes, min(recipe.labelled_fakes, _USES_OF_A_LABELLED_FAKE * len(fakes)), plan.rng(LABELLED))

    def sounds(kind: str, count: int, first: int) -> Sequence[Samples]:
        if kind in (GENUINE, LABELLED):
            return sources if kind == GENUINE else labelled
        originals = [sources[(first + number) % len(sources)] for number in range(count)]
        depends_on = [kind, count, plan.seed if kind == TEXT_TO_SPEECH else [inputs, first]]
        made = workspace.remember("synthetic_speech", depends_on, lambda: synthesise(kind, originals, plan.rng(kind)))
        # Neural fakes are slow to make, so each is heard in two surroundings.
        return made * (2 if kind in _NEURAL else 1)

    kinds, first = [], 0
    for name, count in {GENUINE: len(sources), **recipe.synthetic, LABELLED: len(labelled)}.items():
        if count:
            kinds.append(Kind(name, functools.partial(sounds, name, count, first), first, [inputs, name, count, first]))
        first += 0 if name == GENUINE else count
    return kinds
