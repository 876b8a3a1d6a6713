"""bide beside its fastest peers, in one run: `python -m benchmarks.peers [AREA ...]`."""

import pkgutil
import sys
from importlib import import_module

import numpy as np

from benchmarks import races
from benchmarks.timing import in_turns, least_seconds


def duration(seconds):
    scale, unit = next((s, u) for s, u in [(1, "s"), (1e-3, "ms"), (1e-6, "us"), (0, "")] if seconds >= s)
    return f"{seconds / scale:.3g} {unit}" if scale else f"{seconds * 1e6:.2g} us"


def memcpy_rate():
    source, target = np.ones(1 << 24), np.ones(1 << 24)
    return 2 * source.nbytes / least_seconds(lambda: np.copyto(target, source), budget=0.3)


def row(race, bytes_a_second):
    live = callable(race.peer)
    race.agree(race.ours(), race.peer() if live else None)
    ours, peer = in_turns(race.ours, race.peer) if live else (least_seconds(race.ours), race.peer)
    ratio = peer / ours
    verdict = "aim met" if ratio >= race.aim else "must met" if ratio >= race.must else "**missed**"
    limit = f"{ours * bytes_a_second / race.bytes_moved:.1f}x" if race.bytes_moved else ""
    return (
        f"| {race.work} | {duration(ours / race.calls)} | {race.peer_name} | {duration(peer / race.calls)} "
        f"| {ratio:.1f}x | {race.must:g}x / {race.aim:g}x | {verdict} | {limit} |"
    )


def main(areas):
    rate = memcpy_rate()
    print(f"memcpy reads and writes {rate / 1e9:.0f} GB/s.\n")
    print("| Work | bide | Peer | Its time | Ratio | Must / aim | Verdict | Over memcpy |")
    print("|---|--:|---|--:|--:|--:|---|--:|")
    for area in areas or [module.name for module in pkgutil.iter_modules(races.__path__)]:
        for race in import_module(f"benchmarks.races.{area}").races():
            print(row(race, rate), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
