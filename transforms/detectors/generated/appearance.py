"""What a picture looks like as a whole, which outlasts the resizing and compression that wipe out a lattice."""

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.detectors.generated.framing import resized_part
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.media.values import Region

ENCODER, PROBE = "generated_encoder", "generated_probe"
VIEW_SIZE = (224, 224)  # at half of that, the encoder tells almost nothing

_LEAST_SHARE = 0.25  # of the area; a smaller inner picture may be one thing on a plain ground


def view_of(picture: Picture, inner: Region) -> Image:
    (height, width), (left, top, right, bottom) = picture.shape[:2], inner
    is_large = (right - left) * (bottom - top) > _LEAST_SHARE * width * height
    return resized_part(picture, inner if is_large else (0, 0, width, height), VIEW_SIZE)


def embedding_of(view: Image, models: Backend) -> Array:
    """One at a time, since rounding to integers depends on the whole batch."""
    return models.run(ENCODER, pictures=view[None])["embeddings"].ravel()


def appearance_logits(view: Image, models: Backend) -> dict[str, float]:
    """There is none of a painting, a cartoon or a render. Those look generated, whoever made them."""
    found = models.run(PROBE, embeddings=embedding_of(view, models)[None])
    return {} if found["artwork"].item() > 0 else {"generated_appearance": found["logit"].item()}
