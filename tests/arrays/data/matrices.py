"""Writes seeded matrices, each with its right-hand sides. Their names say what they are like."""

import numpy as np

random = np.random.default_rng(19)
matrices = {}


def normal(kind, *shape):
    values = random.normal(size=shape)
    return values + 1j * random.normal(size=shape) if kind == "complex" else values


def units(count, decades):
    return 10 ** random.uniform(-decades, decades, count)


def add(kind, words, a):
    name = f"{kind} {words} {a.shape[0]}x{a.shape[1]}"
    matrices[name] = a
    matrices[f"b {name}"] = normal(kind, a.shape[0], 2)


for kind in "real", "complex":
    # ScaLAPACK takes over from 65 rows, and bands from four times as many rows as columns.
    for m, n in (1, 1), (7, 7), (9, 5), (5, 9), (60, 4), (4, 60), (67, 67), (70, 20):
        add(kind, "plain", normal(kind, m, n))
        rank = min(m, n) // 2
        add(kind, "deficient", normal(kind, m, rank) @ normal(kind, rank, n))
    add(kind, "deficient mild", normal(kind, 30, 3) @ normal(kind, 3, 6) * units(6, 2))
    add(kind, "deficient mild", (normal(kind, 30, 3) @ normal(kind, 3, 6) * units(6, 2)).T)
    add(kind, "deficient repeated", normal(kind, 40, 3)[:, [0, 1, 0, 2, 1]] * [1, 1, 1, 0, 1])
    add(kind, "columns", normal(kind, 50, 6) * units(6, 30))
    add(kind, "rows", normal(kind, 6, 50) * units(6, 30)[:, None])
    add(kind, "both", normal(kind, 12, 12) * units(12, 10) * units(12, 10)[:, None])
    for n in 6, 66:
        a = normal(kind, n, 2 * n)
        add(kind, "definite", a @ a.conj().T)
add("real", "tiny", normal("real", 20, 3) * 1e-200)
add("real", "huge", normal("real", 20, 3) * 1e200)
add("real", "plain", normal("real", 13000, 3))
np.savez("matrices.npz", **matrices)
