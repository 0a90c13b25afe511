"""The record's stable codes in a moderator's words."""

from deepsift.transforms.common.errors import ErrorCode

ABSTENTIONS = {
    "no_video": "there is no picture",
    "no_audio": "there is no sound",
    "no_face": "no face was found",
    "no_speech": "nobody speaks",
    "too_short": "the face or the speech is too brief",
    "no_visible_speaker": "the speaker is not in view",
    "mouth_too_small": "the mouth is too small",
    "mouth_covered": "something hides the mouth",
    "face_in_profile": "the face is turned aside",
    "face_too_small": "the face is too small",
    "face_unclear": "the face is too dark or blurred",
    "face_grainy": "the face is too grainy",
    "face_covered": "something hides the face",
    "picture_too_small": "the picture is too small",
    "not_photographic": "it is mostly text or drawing",
    "regular_pattern": "the scene has a regular pattern of its own",
    "no_chosen_phoneme": "none of the sounds that it checks is spoken",
    "no_closed_phoneme": "no M, B or P is spoken",
    "not_english": "the speech is not English",
    "low_frame_rate": "there are too few frames a second",
    "no_declaration": "the file says nothing about AI",
    "unreadable_metadata": "the file's labels cannot be read",
    "no_weighed_signal": "nothing that was measured counts towards a score",
    "needs_close_look": "it had only a first look, which a new threshold leaves in doubt",
    "switched_off": "it was switched off for this scan",
    "not_in_bundle": "the models in use do not include it",
    "cannot_flag": "it is set never to flag",
}

ERRORS: dict[str, str] = {
    ErrorCode.NOT_FOUND: "the file is missing",
    ErrorCode.NOT_A_FILE: "it is not a file",
    ErrorCode.ARCHIVED: "it must first be restored from the archive",
    ErrorCode.EMPTY: "the file is empty",
    ErrorCode.NOT_MEDIA: "it is not video, sound or a picture",
    ErrorCode.STILL_IMAGE: "pictures were not checked at that time",
    ErrorCode.PLAYLIST: "it is only a list of other files",
    ErrorCode.UNSUPPORTED_FORMAT: "this kind of file cannot be read",
    ErrorCode.UNSUPPORTED_CODEC: "its kind of compression cannot be read",
    ErrorCode.TRUNCATED: "the file is cut short",
    ErrorCode.DAMAGED: "the file is damaged",
    ErrorCode.DECODER_CRASHED: "reading it crashed",
    ErrorCode.DECODER_STALLED: "reading it got stuck",
    ErrorCode.WORKER_LOST: "checking it crashed again and again",
    ErrorCode.MEMORY_LIMIT: "it needs too much memory",
    ErrorCode.PIXEL_LIMIT: "the picture is too large",
    ErrorCode.STREAM_LIMIT: "the file has too many parts",
    ErrorCode.TRACK_LIMIT: "it has too many sound or picture tracks",
    ErrorCode.DURATION_LIMIT: "it is too long",
    ErrorCode.FACE_LIMIT: "it shows too many faces",
    ErrorCode.TIME_LIMIT: "checking it took too long",
    ErrorCode.NOT_FINITE: "a measurement gave no usable number",
}

FACT_VALUES = {
    "true": "yes",
    "false": "no",
    "suspected": "only that a platform suspects it",
    "holds": "yes",
    "broken": "no",
    "content_changed": "no, the file was changed after it was signed",
}


def plain(code: str) -> str:
    """Of a reason for abstaining, or an error code. Those of other detectors and releases are spelt out."""
    return ABSTENTIONS.get(code) or ERRORS.get(code) or code.replace("_", " ")
