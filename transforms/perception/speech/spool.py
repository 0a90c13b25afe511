"""Keeping speech until the pictures reach it, so that nothing is computed for a face that never comes."""

import os
import pickle
import tempfile

from deepsift.transforms.perception.speech.listener import Speech

_IN_MEMORY_BYTES = 2**25  # over three minutes; the rest goes to a temporary file without a name


class SpeechSpool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._positions: list[int] = []

    def add(self, speech: Speech) -> None:
        self._positions.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(speech, self._file)

    def __getitem__(self, index: int) -> Speech:
        self._file.seek(self._positions[index])
        speech: Speech = pickle.load(self._file)
        return speech

    def close(self) -> None:
        self._file.close()
