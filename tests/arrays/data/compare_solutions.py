"""Compares our results for the matrices of matrices.py with NumPy's."""

import numpy as np
from numpy import linalg


def close(what, found, expected, tolerance=1e-11):
    assert np.shape(found) == np.shape(expected), (name, what)
    error = np.abs(found - expected).max()
    assert error <= tolerance * np.abs(expected).max(), (name, what, error)


def estimates(what, found, exact):
    assert 0.999 * exact <= found <= 4 * exact, (name, what, found, exact)


def check_decompositions(a, ours):
    q, r, u, values, vt = (ours[key] for key in ("q", "r", "u", "values", "vt"))
    for vectors in q, u, vt.T:
        close("orthonormal", vectors.conj().T @ vectors, np.eye(min(a.shape)), 1e-13)
    close("qr", q @ r, a, 1e-13)
    close("svd", u * values @ vt, a, 1e-13)
    close("values", values, linalg.svd(a, compute_uv=False), 1e-13)
    assert np.array_equal(r, np.triu(r)), name
    if "plain" in name:
        theirs = np.asarray(linalg.qr(a, mode="r"))
        close("r", r, theirs * np.sign(theirs.diagonal().real)[:, None])
        tall = a if a.shape[0] >= a.shape[1] else a.conj().T
        estimates("qr_rcond", ours["qr_rcond"], 1 / linalg.cond(linalg.qr(tall, mode="r"), 1).real)


def check_least_squares(a, b, ours):
    # NumPy's rank depends on the units, so it gets the problem in good ones.
    columns = np.abs(a).max(axis=0)[:, None] if "columns" in name else np.ones((1, 1))
    rows = np.abs(a).max(axis=1)[:, None] if "rows" in name else 1
    x, _, rank, _ = linalg.lstsq(a / columns.T / rows, b / rows, rcond=None)
    assert ours["rank"] == rank, (name, ours["rank"], rank)
    for key in "lstsq", "qr_solve":
        close(key, ours[key] * columns, x, 1e-9)


def check_square(a, b, ours):
    for key, expected in ("solve", linalg.solve(a, b)), ("inverse", linalg.inv(a)):
        # NumPy does not scale, and so is the less accurate on the worst units.
        tolerance = 1e-6 if "both" in name else 1e-11
        close(key, ours[key], expected, tolerance)
    x = ours["solve"]
    assert (abs(b - a @ x) <= 2e-14 * (abs(a) @ abs(x) + abs(b))).all(), name
    sign, log = linalg.slogdet(a)
    close("sign", ours["sign"], sign, tolerance)
    close("log", ours["log"], log, tolerance)
    close("det", ours["det"], linalg.det(a), tolerance)
    estimates("rcond", ours["rcond"], 1 / linalg.cond(a, 1).real)
    if "both" not in name:
        close("qr_det", ours["qr_det"], linalg.det(a))
    if "definite" in name:
        close("l", ours["l"], linalg.cholesky(a))
        close("cholesky_solve", ours["cholesky_solve"], linalg.solve(a, b))
        close("cholesky_log", ours["cholesky_log"], log)
        estimates("cholesky_rcond", ours["cholesky_rcond"], 1 / linalg.cond(a, 1).real)


matrices = np.load("matrices.npz")
names = [name for name in matrices.files if not name.startswith("b ")]
assert len(names) > 40
for name in names:
    a, b, ours = matrices[name], matrices[f"b {name}"], np.load(f"{name}.npz")
    check_decompositions(a, ours)
    if "both" not in name:
        check_least_squares(a, b, ours)
    if a.shape[0] == a.shape[1] and "deficient" not in name:
        check_square(a, b, ours)
