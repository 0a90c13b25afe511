"""`deepsift prepare` and `deepsift export-triton`."""

import argparse

from deepsift.pipelines.exits import DONE
from deepsift.serving.integers import convert_for_any_processor
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.scanner import Scanner
from deepsift.transforms.sources import storage
from deepsift.transforms.work import ScanSettings


def prepare(arguments: argparse.Namespace) -> int:
    scanner = Scanner(ScanSettings(arguments.models))
    scanner.warm_up()
    convert_for_any_processor(load_bundle(arguments.models))
    print(f"{arguments.models} is ready to scan offline (model version {scanner.work.model_version})")
    return DONE


def export_triton(arguments: argparse.Namespace) -> int:
    from deepsift.serving.triton.repository import repository_files

    bundle, folder = load_bundle(arguments.models), storage.absolute(arguments.repository)
    for name, content in repository_files(bundle, cpu=arguments.cpu, python_backend=arguments.python_backend):
        storage.write_atomically(f"{folder}/{name}", content)
    print(f"Wrote {len(bundle.model_names)} models. Serve them with: tritonserver --model-repository={folder}")
    return DONE
