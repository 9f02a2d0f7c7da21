"""Writes sparse matrices as SciPy does, their dense forms, bad files, and the examples' data."""

import gzip
from pathlib import Path

import numpy as np
from scipy import io, sparse

random = np.random.default_rng(6)
integer = random.integers(-9, 9, (12, 18)) * (random.random((12, 18)) < 0.2)
for name in "coo", "csr", "csc", "dia":
    sparse.save_npz(name, sparse.coo_matrix(integer).asformat(name))
sparse.save_npz("bsr", sparse.bsr_matrix(integer, blocksize=(2, 3)), compressed=False)
sparse.save_npz("empty", sparse.csr_matrix((3, 4)))

square = integer[:, :12] / 8
for name, dense, field in [
    ("integer", integer, None),
    ("real", integer / 10, None),
    ("symmetric", square + square.T, None),
    ("skew", square - square.T, None),
    ("hermitian", square + square.T + 1j * (square - square.T), None),
    ("pattern", integer != 0, "pattern"),
]:
    np.save(name, dense)
    io.mmwrite(name, sparse.coo_matrix(dense * 1), field=field, precision=17)
np.save("single", np.float32(integer / 10))

for name, kind, dense in [
    ("signs", "pattern skew-symmetric\n2 2 1\n2 1", [[0, -1], [1, 0]]),
    ("real_hermitian", "real hermitian\n2 2 1\n2 1 3", [[0, 3], [3, 0]]),
]:
    Path(f"{name}.mtx").write_text(f"%%MatrixMarket matrix coordinate {kind}")
    np.save(name, dense)

text = Path("integer.mtx").read_text()
Path("integer.mtx.gz").write_bytes(gzip.compress(text.encode()))
Path("windows.mtx").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
Path("utf16.mtx").write_bytes(text.encode("utf-16"))
loose = text.upper().replace(" ", " \t").replace("\n", " \n\n% M\xfcller\n") + "% the end"
Path("loose.mtx").write_bytes(loose.encode("latin-1"))

np.savez("dense", integer)
for name, indptr, indices in [
    ("descending", [0, 2, 1, 2], [0, 1]),
    ("negative", [0, 1, 2, 2], [0, -1]),
    ("outside", [0, 1, 2, 2], [0, 9]),
]:
    np.savez(name, format="csr", shape=(3, 2), indptr=indptr, indices=indices, data=[1, 1])
io.mmwrite("array", np.ones((2, 2)))
for name, body in {
    "no_sizes": "% nothing",
    "short": "2 2 1000000000000\n1 1 1",
    "long": "2 2 1\n1 1 1\n2 2 1",
    "zero": "2 2 2\n1 1 1\n0 1 1",
    "outside": "2 2 1\n3 1 1",
    "comma": "2 2 1\n1 1 1,5",
    "half": "2 2 1\n1 1 0.5",
    "vast": "100000000000000000 2 0",
}.items():
    Path(f"{name}.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n{body}")

pages = 300
ends = random.integers(0, pages - 20, 2000), (pages * random.random(2000) ** 4).astype(int)
links = sparse.csr_matrix((np.ones(2000, int), ends), (pages, pages))
sparse.save_npz("links", links)
degrees = links.toarray().sum(axis=1, keepdims=True)
scores = np.linalg.solve(np.eye(pages) - 0.85 * (links.toarray() / degrees.clip(1)).T, [1] * pages)
np.save("scores", scores / scores.sum())
table = random.integers(0, 100, (500, 4)) @ random.integers(0, 9, (4, 4))
np.save("table", table)
np.save("variances", np.linalg.eigvalsh(np.cov(table.T))[::-1])
