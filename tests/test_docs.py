"""The README, the manual and the example scripts say what bide really does."""

import ast
import re
import runpy
from importlib import import_module
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```" in path.read_text()]
matplotlib.use("agg")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_examples_run_and_print_what_is_shown(run, page):
    names = {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        block = block.replace("examples/", "")
        if language == "python":
            exec(block, names)
        # The page is left out, since it would serve until interrupted.
        for line in re.findall(r"^bide (?!app\b)(.*)", block, re.M) if language == "sh" else ():
            assert run(line).stdout
        for line, shown in re.findall(r"^\$ bide (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
            assert run(line).stdout == shown


@pytest.mark.parametrize("script", ["classic_bandits", "portfolio", "printed_constant"])
def test_the_scripts_bear_out_their_claims(capsys, script):
    runpy.run_path(ROOT / "examples" / f"{script}.py")  # each ends in an assertion
    assert capsys.readouterr().out


def test_what_the_benchmarks_import_from_bide_exists():
    trees = (ast.parse(path.read_text()) for path in ROOT.glob("benchmarks/**/*.py"))
    imports = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    wanted = {(node.module, name.name) for node in imports for name in node.names if "bide" in node.module}
    assert wanted
    assert not [pair for pair in wanted if not hasattr(import_module(pair[0]), pair[1])]
