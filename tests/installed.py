"""Run by `.ci/wheel`, in a scratch folder, on a wheel that has only its own dependencies and pandas.

Usage: python installed.py CHECKOUT
"""

import importlib.metadata
import importlib.util
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

import bide

checkout = Path(sys.argv[1])
assert not Path(bide.__file__).is_relative_to(checkout)
assert importlib.util.find_spec("pyarrow") is None
assert bide.__version__ == importlib.metadata.version("bide")
shutil.copytree(checkout / "examples", "examples")
readme = (checkout / "README.md").read_text()


def printed(line):
    command = [Path(sys.executable).with_name("bide"), *shlex.split(line)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


shown = dict(re.findall(r"^\$ bide (.*)\n((?:(?!\$ |```).*\n)*)", readme, re.M))
demo = re.findall(r"^\t\$\(BIN\)/bide (?!app)(.*)", (checkout / "Makefile").read_text(), re.M)
assert shown
assert demo
for line, output in shown.items():
    assert printed(line) == output, line
for line in demo:
    assert printed(line), line
(example,) = re.findall(r"^```python\n(.*?)^```", readme, re.M | re.S)
exec(example)

for call, file, options in [
    (bide.track, "sales", {"by": "sku", "switch_cost": 1000, "summary": True}),
    (
        bide.stop,
        "ab",
        {"arm": "group", "successes": "orders", "trials": "visitors", "lift": "2%", "horizon": 365},
    ),
]:
    path = f"examples/{file}.csv"
    ours, theirs = call(pd.read_csv(path), **options), call(path, **options)
    assert list(ours["decision"]) == list(theirs["decision"])
print(f"The wheel works on Python {sys.version.split()[0]}.")
