"""Networks, model bundles and the back ends that run them."""
