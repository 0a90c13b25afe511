"""Sets the starter's thresholds for pictures cue by cue, and cross-validates the verdict that they give.

Usage: python -m benchmarks.thresholds LABELS.csv RESULTS [POLICY.json], with the results of a scan of those labels.

`deepsift calibrate` never sets a threshold under a genuine upload that it has seen. With a few hundred of them, one
stray clip would switch a cue off. Here `face_generated` leaves out its highest, which then counts as a false alarm.
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.model_selection import GroupKFold

from deepsift.training.calibration import Scanned, evidence_of, fit_branch, threshold_for
from deepsift.training.labels import read_labels
from deepsift.transforms import read_results
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.results.record import MediaType, from_table
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import BranchPolicy, Policy

# By cue: the rate that its tail is extrapolated to, and how many of the highest are left out. Speech is set apart.
VIDEO = {
    "face_manipulated": (0.003, 0),
    "face_generated": (0.003, 1),
    "mouth_regenerated": (0.003, 0),
    "decoder_lattice": (0.0005, 0),
    "resized_lattice": (0.0002, 0),
}
STILLS = {
    "face_manipulated": (0.0005, 0),
    "face_generated": (0.001, 0),
    "decoder_lattice": (0.0005, 0),
    "fine_lattice": (0.0005, 0),
    "resized_lattice": (0.0005, 0),
    "generated_texture": (0.007, 0),
}
# The lowest mean logit at which a lattice flags. Few of the genuine uploads are large, and larger ones that were
# encoded again, or show graphics, come closer to these than any of them.
LEAST = {"decoder_lattice": 3.1, "resized_lattice": 8.0, "fine_lattice": 6.0}
# A small face has no close-up, and its other signals are lower too. So that a score does not follow the face's size,
# the absent signal counts for so much more than its median.
RAISED = {"face_close_up_decoded": 0.5}
_MARGIN = 0.1  # standard deviations, so that no verdict rests on rounding


def fitted(policy: Policy, genuine: Sequence[Scanned]) -> Policy:
    branches = dict(policy.branches)
    for name, rules in policy.branches.items():
        video, stills = (
            [[s for s in row.spans if s.branch == name] for _, row in genuine if (row.media_type == "image") == side]
            for side in (False, True)
        )
        image = rules.image and _fitted_branch(rules.image, list(filter(None, stills)), STILLS)
        branches[name] = replace(_fitted_branch(rules, list(filter(None, video)), VIDEO), image=image)
    return Policy(branches)


def _fitted_branch(rules: BranchPolicy, genuine: list, aims: dict[str, tuple[float, int]]) -> BranchPolicy:
    if not aims.keys() & rules.cues.keys():
        return rules
    cues = {name: replace(cue, discount=0.0) for name, cue in rules.cues.items()}
    cues, levels = fit_branch(replace(rules, cues=cues), genuine, [], 0.01, keep_weights=True).cues, {}
    cues = {
        name: replace(cue, typical={signal: at + RAISED.get(signal, 0) for signal, at in cue.typical.items()})
        for name, cue in cues.items()
    }
    for name in aims.keys() & cues.keys():
        alone, (rate, left_out) = replace(rules, cues={name: cues[name]}), aims[name]
        values = np.sort([value for spans in genuine if (value := evidence_of(spans, alone)) is not None])
        levels[name] = threshold_for(values[: len(values) - left_out], rate) + _MARGIN
        levels[name] = max(levels[name], (LEAST.get(name, -np.inf) - cues[name].centre) / cues[name].spread)
    lowest = min(levels.values())
    changed = {name: replace(cues[name], discount=level - lowest) for name, level in levels.items()}
    return replace(rules, cues={**rules.cues, **changed}, threshold=lowest)


if __name__ == "__main__":
    rows = {row.uri: row for row in from_table(read_results(sys.argv[2]))}
    genuine = [(e, rows[str(e.path)]) for e in read_labels([Path(sys.argv[1])]) if not e.is_fake]
    starter, groups, left_out = Policy.from_json(load_bundle().policy), [e.group for e, _ in genuine], []
    for fitted_on, others in GroupKFold(10).split(groups, groups=groups):
        fold = fitted(starter, [genuine[index] for index in fitted_on])
        left_out += [apply_policy(genuine[index][1], fold) for index in others]
    kinds = {kind: [row for row in left_out if row.media_type == kind] for kind in MediaType}
    for kind, judged in (kinds | {"video with a face": [row for row in kinds["video"] if row.faces]}).items():
        reasons = [row.reasons[0] for row in judged if row.reasons]
        print(f"{kind}: {len(reasons)} of {sum(row.score is not None for row in judged)} flagged {sorted(reasons)}")
    if sys.argv[3:]:
        Path(sys.argv[3]).write_text(json.dumps(fitted(starter, genuine).to_json(), indent=2) + "\n")
