"""Solving is dear, so rows share solutions: with those that are alike, or from the nodes of a grid."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from bide._checks import Floats, Ints


def alike(*keys: Any) -> list[Ints]:
    """The rows that have each distinct set of keys."""
    order = np.lexsort(keys)
    if len(order) < 2:  # as in a stream, where splitting would take most of the time
        return [order] if len(order) else []
    changes = np.any([key[1:] != key[:-1] for key in (key[order] for key in keys)], axis=0)
    return np.split(order, np.flatnonzero(changes) + 1)


def nodes_around(places: list[Floats], *keys: Floats) -> Iterator[tuple[Ints, Floats, tuple[int, ...]]]:
    """Linear interpolation between the whole numbers on each axis: some rows, their weights, and a node.

    Rows that come together have the same `keys`.
    """
    cells = [np.floor(x).astype(np.int16) for x in places]  # which sort fastest
    for rows in alike(*cells, *keys):
        own, corner = [x[rows] for x in places], [int(cell[rows[0]]) for cell in cells]
        for node in product(*((k, k + 1) for k in corner)):
            weight: Any = math.prod(1 - np.abs(x - k) for x, k in zip(own, node, strict=True))
            if (near := weight > 0).any():
                yield rows[near], weight[near], node
