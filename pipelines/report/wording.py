"""A record in plain words."""

from deepsift.transforms.results.record import Branch, Record, Status
from deepsift.transforms.verdicts.fusion import FLAGGED_FROM

_SIGNALS = {
    "face_weighting": "Traces of blending in the face, weighted by frame",
    "face_gru": "The same traces, followed through time",
    "face_transformer": "Part of the face at odds with the rest",
    "speech_neural": "Traces of neural speech synthesis",
    "speech_vocoder": "Traces of a classical vocoder",
    "speech_texture_neural": "Fine texture of the voice, as neural synthesis leaves it",
    "speech_texture_vocoder": "Fine texture of the voice, as a classical vocoder leaves it",
    "speech_cnn": "Coarse shape of the spectrogram",
    "lip_look": "Look of the mouth, over all sub-models",
    "lip_flicker": "Mouth changes between frames more than its movement explains",
    "lip_sync": "Lips out of step with the speech",
    "lip_closure": "Lips left open at M, B or P",
    "lip_modality": "Distance between face and voice",
    "lip_emotion": "Distance between the emotions of face and voice",
}
_FINDINGS = {
    Branch.FACE: (
        "a face shows traces of having been swapped or redrawn",
        "Beauty filters, heavy make-up and hard compression leave like traces.",
    ),
    Branch.SPEECH: (
        "the voice shows traces of synthesis",
        "Noise suppression, voice effects and very low bit rates leave like traces.",
    ),
    Branch.LIP: (
        "the mouth looks regenerated or does not move with the speech",
        "Honest dubbing, or narration over someone else who talks, looks the same.",
    ),
}
_NARROW_MARGIN = 0.75
_LITTLE_SECONDS = 3
_SMALL_FACE_PIXELS = 100


def describe_signal(name: str) -> str:
    if name.startswith("lip_look_"):
        return f"Look of the mouth at “{name.removeprefix('lip_look_')}”"
    if name.startswith("lip_method_"):
        return f"If forged, then by {name.removeprefix('lip_method_')}"
    return _SIGNALS.get(name, "")


def why(record: Record) -> str:
    reasons = [f"{_FINDINGS[branch][0]}{_when(record, branch)}" for branch in _flagging(record)]
    return f"Flagged because {'; and '.join(reasons)}." if reasons else "Not flagged: no branch reached its threshold."


def how_far_to_trust(record: Record) -> list[str]:
    flagging, notes = _flagging(record), []
    if not flagging:
        notes.append("This does not show that it is genuine: many forgeries stay under the thresholds.")
    elif len(flagging) > 1:
        notes.append("More than one branch flags it, which is harder to put down to chance.")
    elif (record.score or 0) < _NARROW_MARGIN:
        notes.append("It is only just over the threshold, where most false alarms lie.")
    notes += [_FINDINGS[branch][1] for branch in flagging]
    if (
        sum(span.end_seconds - span.start_seconds for span in record.spans if span.branch in flagging or not flagging)
        < _LITTLE_SECONDS
    ):
        notes.append(f"Less than {_LITTLE_SECONDS} seconds could be judged.")
    if Branch.FACE in flagging and max(record.faces, key=lambda face: face.score or 0).box.height < _SMALL_FACE_PIXELS:
        notes.append("The face is small, which makes its score less reliable.")
    if record.status == Status.PARTIAL:
        notes.append(f"It was only partly checked: {record.error_message}.")
    return notes


def _flagging(record: Record) -> list[Branch]:
    return [branch for branch in Branch if (record.branch_score(branch) or 0) >= FLAGGED_FROM]


def _when(record: Record, branch: Branch) -> str:
    segments = [segment for segment in record.segments if segment.branch == branch and not segment.signal]
    worst = max(segments, key=lambda segment: segment.score, default=None)
    return f" ({worst.start_seconds:.1f} to {worst.end_seconds:.1f} s)" if worst else ""
