"""`deepsift prepare` and `deepsift export-triton`."""

import argparse

from deepsift.pipelines.exits import DONE
from deepsift.serving import storage
from deepsift.transforms.scanner import Scanner, ScanSettings, load_complete_bundle


def prepare(arguments: argparse.Namespace) -> int:
    scanner = Scanner(ScanSettings(arguments.models))
    print(f"{arguments.models} is ready to scan offline (model version {scanner.model_version})")
    return DONE


def export_triton(arguments: argparse.Namespace) -> int:
    from deepsift.serving.triton.repository import export_repository

    bundle, folder = load_complete_bundle(arguments.models), storage.absolute(arguments.repository)
    export_repository(bundle, folder, cpu=arguments.cpu, python_backend=arguments.python_backend)
    print(f"Wrote {len(bundle.model_names)} models. Serve them with: tritonserver --model-repository={folder}")
    return DONE
