"""The speed table: `python -m benchmarks.speed [--scale 0.01] [TEXT ...]`.

A whole run at full size writes its table into docs/performance.md. It needs Linux, to measure memory.
"""

import argparse
import multiprocessing
import os
import platform
import re
import tempfile
import time
import warnings
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path

from benchmarks.timing import PATIENCE, Figures, measure

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
BEGIN, END = "<!-- make bench: begin -->", "<!-- make bench: end -->"
AREAS = {
    "filtering": "Filtering",
    "stopping": "Bandits",
    "large": "Large tables",
    "commands": "The command",
    "features": "Arrays, frames and the page",
    "streams": "Streams",
}
LIBRARIES = "bide numpy numba scipy polars pandas dask"
PEERS = "tea-tasting statsforecast fast-kalman kalman-py jax ssfortran statsmodels quantecon river"
HEADER = [
    "| Work | Time | Peak memory | Beside | Its time | Ratio | Time at 10x | Memory at 10x |",
    "|---|--:|--:|---|--:|--:|--:|--:|",
]


def rows_of(area):
    return import_module(f"benchmarks.races.{area}").ROWS


def duration(seconds):
    if seconds is None:
        return ""
    seconds = float(f"{seconds:.3g}")
    scale, unit = next(((s, u) for s, u in [(1, "s"), (1e-3, "ms")] if seconds >= s), (1e-6, "us"))
    return f"{seconds / scale:,g} {unit}"


def ratio(top, bottom):
    if not (top and bottom):
        return ""
    return f"{top / bottom:.2g}x" if top < bottom else f"{top / bottom:,.1f}x"


def line_of(work, found):
    cells = [
        work,
        duration(found.seconds),
        f"{found.megabytes:,.0f} MB" if found.megabytes else "",
        f"**Failed:** {found.problem}" if found.problem else found.peer_name,
        duration(found.peer_seconds),
        ratio(found.peer_seconds, found.seconds),
        ratio(found.tenfold_seconds, found.seconds),
        ratio(found.tenfold_megabytes, found.megabytes),
    ]
    return f"| {' | '.join(cells)} |"


def _measured(area, index, scale, folder, pipe):
    row, figures = rows_of(area)[index], Figures()
    os.chdir(folder)
    warnings.simplefilter("ignore")
    try:
        measure(row, scale, figures)
    except Exception as error:
        figures.problem = " ".join(f"{type(error).__name__}: {error}".replace("|", "/").split())[:240]
    pipe.send(figures)


def apart(context, area, index, scale):
    """A row's figures from a process of its own, so that its memory and its failures are its own too."""
    ours, theirs = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        process = context.Process(target=_measured, args=(area, index, scale, folder, theirs))
        process.start()
        theirs.close()
        try:
            return ours.recv() if ours.poll(PATIENCE) else Figures(problem=f"over {PATIENCE} s")
        except EOFError:
            return Figures(problem="its process ended with no answer")
        finally:
            process.join(5)
            process.kill()
            process.join()


def versions(names):
    found = []
    for name in names.split():
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{name} {metadata.version(name)}")
    return ", ".join(found)


def setting():
    chip = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    return [
        f"- Hardware: {len(os.sched_getaffinity(0))} cores of {chip[1] if chip else platform.machine()}, "
        f"with {memory:.0f} GB of memory.",
        f"- Software: Python {platform.python_version()}, {versions(LIBRARIES)}.",
        f"- Peers: {versions(PEERS)}.",
        "",
    ]


def table(scale, texts):
    # Polars hangs after a fork, so each row loads it for itself. These are slow to load, and safe.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["numba", "scipy.linalg", "scipy.optimize", "scipy.stats"])
    yield from [*setting(), *HEADER]
    for area, title in AREAS.items():
        works = enumerate(row.work.format(f"{row.scaled(scale):,}") for row in rows_of(area))
        chosen = [(i, work) for i, work in works if not texts or any(t in f"{area} {work}" for t in texts)]
        if chosen:
            yield f"| **{title}** |{' |' * 7}"
        for index, work in chosen:
            yield line_of(work, apart(context, area, index, scale))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="*", help=f"only rows whose name or area has one: {', '.join(AREAS)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size")
    asked = parser.parse_args()
    lines, began = [], time.perf_counter()
    for line in table(asked.scale, asked.texts):
        print(line, flush=True)
        lines.append(line)
    print(f"\nThe run took {duration(time.perf_counter() - began)}.")
    if asked.scale == 1 and not asked.texts:
        before, rest = PAGE.read_text().split(BEGIN)
        PAGE.write_text("\n".join([before + BEGIN, "", *lines, "", END + rest.split(END)[1]]))
    raise SystemExit(any("**Failed:**" in line for line in lines))


if __name__ == "__main__":
    main()
