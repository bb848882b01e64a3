"""The import-linter contracts in pyproject.toml: layers, and no import cycles."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytest.importorskip("importlinter", reason="import-linter is in the lint group")


def run_import_linter(directory):
    script = "from importlinter.cli import lint_imports_command; lint_imports_command()"
    command = [sys.executable, "-c", script, "--no-cache"]
    return subprocess.run(command, cwd=directory, capture_output=True, encoding="utf-8")


def test_import_contracts_pass():
    result = run_import_linter(ROOT)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("relative_path", "import_statement"),
    [
        ("methods/mdlp.py", "import polars_disc.model"),
        ("_counting/sort_keys.py", "from polars_disc import _report"),
        ("_counting/sort_keys.py", "from . import segment_batch"),
    ],
)
def test_import_linter_detects_upward_or_cyclic_import(tmp_path, relative_path, import_statement):
    shutil.copytree(ROOT / "polars_disc", tmp_path / "polars_disc")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (tmp_path / "polars_disc" / relative_path).open("a") as source:
        source.write(f"\n\ndef injected():\n    {import_statement}\n")
    assert "BROKEN" in run_import_linter(tmp_path).stdout
