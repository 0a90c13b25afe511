"""Every name of Beam's or gRPC's that we use though they do not promise it. Each has a test."""

import argparse
import contextlib
from typing import Any
from unittest import mock

from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser
from grpc._server import _Server


def loopback_only() -> contextlib.AbstractContextManager[Any]:
    """Beam offers its unauthenticated worker ports on every interface, with no option to narrow that."""
    listen = _Server.add_insecure_port
    return mock.patch.object(
        _Server, "add_insecure_port", lambda server, address: listen(server, address.replace("[::]", "localhost"))
    )


def unknown_beam_options(flags: list[str]) -> list[str]:
    """Beam would drop a misspelt option or a misplaced input in silence."""
    parser = _BeamArgumentParser(
        prog="deepsift", allow_abbrev=False, add_help=False, conflict_handler="resolve", usage=argparse.SUPPRESS
    )
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return list(parser.parse_known_args(flags)[1])
