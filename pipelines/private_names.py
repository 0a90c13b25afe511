"""Every name of Beam's that we use though it is not promised. Each has a test."""

import argparse
import os

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser
from apache_beam.runners.runner import PipelineRunner


def local_pipeline(runner: PipelineRunner, options: PipelineOptions) -> beam.Pipeline:
    """Without its temporary folder, which only cross-language steps use and a kill would leave behind."""
    pipeline = beam.Pipeline(runner, options)
    os.rmdir(pipeline.local_tempdir)
    return pipeline


def unknown_beam_options(flags: list[str]) -> list[str]:
    """Beam would drop a misspelt option or a misplaced input in silence."""
    parser = _BeamArgumentParser(
        prog="deepsift", allow_abbrev=False, add_help=False, conflict_handler="resolve", usage=argparse.SUPPRESS
    )
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return list(parser.parse_known_args(flags)[1])
