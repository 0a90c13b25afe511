"""The torch definitions behind the exported models. A scan does not import them."""
