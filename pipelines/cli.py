"""The `deepsift` command. It imports a command's code only to run it, so that help is instant."""

import argparse
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata

from deepsift.pipelines.arguments import build_parser
from deepsift.pipelines.exits import WORK_REMAINS, WRONG_USE, UsageError, cause_of
from deepsift.pipelines.terminal import log_as_json, warn
from deepsift.transforms.sources.links import redacted

_QUIET_LIBRARIES = {
    "GRPC_VERBOSITY": "NONE",
    "GRPC_ENABLE_FORK_SUPPORT": "0",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    "OPENCV_LOG_LEVEL": "OFF",
}
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    parser.add_argument("--version", action="version", version=f"deepsift {metadata.version('deepsift')}")
    arguments, rest = parser.parse_known_args(argv)
    if rest and not arguments.takes_beam_options:
        parser.error(redacted(f"unrecognized arguments: {' '.join(rest)}"))
    arguments.beam_options = rest
    _configure_libraries(arguments)
    if is_json := getattr(arguments, "log_format", None) == "json":
        log_as_json()
    module, _, function = arguments.handler.partition(":")
    try:
        return int(getattr(importlib.import_module(f"deepsift.pipelines.commands.{module}"), function)(arguments))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the output goes to `head`, which has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if arguments.verbose:
            logging.getLogger(__name__).exception("the command failed")
        if is_json:
            warn(cause_of(error))
        else:
            print(f"deepsift: {cause_of(error)}", file=sys.stderr)
        return WRONG_USE if _is_wrong_use(error) else WORK_REMAINS


def _configure_libraries(arguments: argparse.Namespace) -> None:
    defaults = {} if arguments.command == "train" else dict(_ONE_THREAD)  # workers supply the parallelism
    if arguments.verbose:
        logging.basicConfig(level=logging.INFO)
        logging.getLogger("deepsift").setLevel(logging.DEBUG)
    else:
        defaults |= _QUIET_LIBRARIES | {"PYTHONWARNINGS": "ignore"}
        logging.getLogger().addHandler(logging.NullHandler())
        logging.disable(logging.CRITICAL)
        warnings.simplefilter("ignore")
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


def _is_wrong_use(error: Exception) -> bool:
    from deepsift.training.labels import LabelsError
    from deepsift.transforms.sources.storage import InputError
    from deepsift.transforms.work import UnknownDetectorError

    return isinstance(error, UsageError | InputError | LabelsError | UnknownDetectorError)
