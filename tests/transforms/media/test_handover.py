"""Pixels that cross from the decoder through shared memory."""

import numpy as np

from deepsift.transforms.media.handover import Handover, Placed, handover_file


def test_a_collected_picture_outlives_the_next_and_one_that_does_not_fit_is_sent_itself():
    with handover_file() as file:
        file.truncate(100)
        child, parent = Handover(file.fileno()), Handover(file.fileno())
    picture, large = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)[:, ::-1], np.ones((6, 6, 3), np.uint8)
    sent = child.place(picture)
    assert sent == Placed((4, 5, 3))
    collected = parent.collect(sent)
    child.place(np.zeros_like(picture))
    assert np.array_equal(collected, picture)
    assert parent.collect(child.place(large)) is large
