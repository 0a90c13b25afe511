"""The parts of a model card that the commands write."""

import collections
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deepsift.training.plan import TrainingPlan


def after_training(plan: "TrainingPlan", command: str, results: Sequence[str]) -> str:
    """A new card. That of a fine-tuned bundle is quoted, since its credits still apply but not its figures."""
    counts = collections.Counter((e.dataset or "unnamed", "fake" if e.is_fake else "real") for e in plan.learn_from)
    data = ", ".join(f"{dataset} ({count:,} {label})" for (dataset, label), count in sorted(counts.items()))
    lines = [f"Seed {plan.seed}. Learnt from {data}; {len(plan.held_out):,} files were held out.", *results]
    card = with_section("# Model card\n", "Training", command, lines)
    if plan.base:
        card += "\n## The bundle that it started from\n\n" + re.sub(r"(?m)^", "> ", plan.base.card.strip()) + "\n"
    return card


def with_section(card: str, title: str, command: str, lines: Sequence[str]) -> str:
    """The card with this section at its end, in place of any earlier one."""
    rest = re.sub(rf"(?ms)^## {title}\n.*?(?=^## |\Z)", "", card).rstrip()
    return f"{rest}\n\n## {title}\n\n```sh\n{command}\n```\n\n" + "".join(f"- {line}\n" for line in lines)
