"""The transformer over patches of a picture."""

from deepsift.serving.networks.transformer import CropTransformer


class PatchTransformer(CropTransformer):
    """Its one logit is for a patch that came from a latent decoder."""
