"""Names for the arrays that pass between the steps."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Image = NDArray[Any]  # height × width × RGB, uint8
Samples = NDArray[Any]  # mono, 16 kHz, float32
