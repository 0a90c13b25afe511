"""The probe on SigLIP's embedding of a whole picture."""

from torch import Tensor, nn


class AppearanceProbe(nn.Module):
    """How generated a picture looks, and by how much a description of artwork fits it better than any of a photo."""

    def __init__(self, features: int, artworks: int, photographs: int) -> None:
        super().__init__()
        self.logit = nn.Linear(features, 1)
        self.artworks, self.photographs = (nn.Linear(features, count, bias=False) for count in (artworks, photographs))

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        as_art, as_photo = (fit(embeddings).amax(dim=1, keepdim=True) for fit in (self.artworks, self.photographs))
        return self.logit(embeddings), as_art - as_photo
