"""The transformer over face crops."""

from deepsift.serving.networks.transformer import CropTransformer


class FaceTransformer(CropTransformer):
    """Its first logit is for blended faces, and its second, if it has one, for those from a latent decoder."""
