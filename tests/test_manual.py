"""Runs the manual's code and the examples as a user would. Select these with `-m manual`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.manual


def code_of(page):
    return "\n".join(token.content for token in MarkdownIt().parse(page.read_text()) if token.info == "python")


def output_of(script, directory):
    finished = subprocess.run([sys.executable, script], cwd=directory, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize("page", [p for p in sorted(ROOT.glob("docs/*.md")) if code_of(p)], ids=lambda p: p.stem)
def test_page(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page))
    assert output_of("page.py", tmp_path)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("quickstart", r"pooled +0 +-39\.10\d .* 3\.3[01]"),
        ("stream_survey", r"constant +1 .* -33\.578"),
        ("bambi_inclusion", r"\| depth \| 0\.500 \|.*very strong for including it"),
        ("dask_sweep", r"2\.0+ .* 32\.996"),
        ("emcee_rate", r"estimate -9\.527\d+ .* exact -9\.527"),
    ],
)
def test_example(name, expected, tmp_path):
    assert re.search(expected, output_of(ROOT / "examples" / f"{name}.py", tmp_path))
