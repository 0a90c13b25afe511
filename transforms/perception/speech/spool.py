"""Keeping speech until the pictures reach it, so that nothing is computed for a face that never comes."""

import os
import pickle
import tempfile

from deepsift.serving.backend import Backend
from deepsift.transforms.perception.speech.listener import Speech

_IN_MEMORY_BYTES = 2**25  # over three minutes; the rest goes to a temporary file without a name


class SpeechSpool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._kept: list[tuple[int, Backend]] = []  # each one's position in the file, and its models

    def add(self, speech: Speech) -> None:
        self._kept.append((self._file.seek(0, os.SEEK_END), speech.models))
        pickle.dump((speech.window, speech.stream, speech.known), self._file)

    def __getitem__(self, index: int) -> Speech:
        position, models = self._kept[index]
        self._file.seek(position)
        window, stream, known = pickle.load(self._file)
        return Speech(window, models, stream, known)

    def close(self) -> None:
        self._file.close()
