"""The manual's examples run, and its tables name what the code does."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deepsift.pipelines.arguments import build_parser
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.errors import ErrorCode
from deepsift.transforms.common.record import SCHEMA
from tests import media

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "serving/starter/MODEL_CARD.md"]


def test_the_library_examples(tmp_path):
    (tmp_path / "docs").mkdir()
    shutil.copy(media.SAMPLE, tmp_path / "docs")
    examples = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/library.md").read_text())
    done = subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("not_flagged") == len(examples) == 3


def test_every_column_and_error_code_is_documented():
    page = (ROOT / "docs/record.md").read_text()
    assert [name for name in [*SCHEMA.names, *ErrorCode] if f"`{name}`" not in page] == []


def test_every_option_is_documented():
    commands = build_parser()._subparsers._group_actions[0].choices.values()
    options = {option for command in commands for option in command._option_string_actions} - {"-h", "--help"}
    assert options - set(re.findall(r"--\w[\w-]*", (ROOT / "docs/commands.md").read_text())) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_starter_is_small_and_help_imports_nothing_heavy():
    assert sum(len(weights.onnx) for weights in load_bundle().weights.values()) < 60e6
    code = "import sys, deepsift.pipelines.cli; print({'numpy', 'apache_beam', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
