"""Where a Triton server is, and what it calls a bundle's models."""

from dataclasses import dataclass

from deepsift.serving.bundle import Bundle

MAX_BATCH = 32


@dataclass(frozen=True)
class TritonServer:
    address: str  # HOST:PORT of its gRPC service
    tls: bool = False
    ca_file: str | None = None  # for TLS; the system's authorities by default
    deadline_seconds: float = 30  # of one request
    patience_seconds: float = 300  # of retrying one request through an outage


def served_name(bundle: Bundle, model: str) -> str:
    """With the checksum, so that a request can reach no other weights.

    A version number would not do: all versions of a model share one configuration, and their shapes can differ.
    """
    return f"{model}-{bundle.checksum(model)[:12]}"
