"""`deepsift prepare` and `deepsift export-triton`."""

import argparse

from deepsift.pipelines.exits import DONE
from deepsift.transforms.scanner import Scanner, ScanSettings, load_complete_bundle
from deepsift.transforms.sources import storage


def prepare(arguments: argparse.Namespace) -> int:
    scanner = Scanner(ScanSettings(arguments.models))
    print(f"{arguments.models} is ready to scan offline (model version {scanner.model_version})")
    return DONE


def export_triton(arguments: argparse.Namespace) -> int:
    from deepsift.serving.triton.repository import repository_files

    bundle, folder = load_complete_bundle(arguments.models), storage.absolute(arguments.repository)
    for name, content in repository_files(bundle, cpu=arguments.cpu, python_backend=arguments.python_backend):
        storage.write_atomically(f"{folder}/{name}", content)
    print(f"Wrote {len(bundle.model_names)} models. Serve them with: tritonserver --model-repository={folder}")
    return DONE
