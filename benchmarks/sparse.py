"""Times ga-core's sparse matrices beside one process of SciPy.

Usage: sparse.py PROGRAM, where PROGRAM is a release build of ga-core-science.
Each run is a new process, and each figure is the median of interleaved runs.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, NamedTuple

import numpy as np
from scipy import sparse

ROWS = 1_000_000
ENTRIES = 10 * ROWS
REPEATS = 7


class Run(NamedTuple):
    entries: int
    seconds: float
    mebibytes: float


def mebibytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def scattered(first: int) -> np.ndarray:
    """SplitMix64's last step, as in the program."""
    x = np.arange(first, first + ENTRIES, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return ((x ^ x >> np.uint64(31)) % np.uint64(ROWS)).astype(np.int32)


def prepare(row: str) -> Callable[[], sparse.csr_matrix]:
    if row == "square":
        band = sparse.diags([1.0] * 40, range(40), (20_000, 20_000), format="csr")
        return lambda: band @ band
    places = (scattered(0), scattered(ENTRIES))
    triplets = sparse.coo_matrix((np.ones(ENTRIES), places), (ROWS, ROWS))
    if row == "assemble":
        return triplets.tocsr
    matrix = triplets.tocsr()
    return lambda: matrix.T.tocsr()


def run_scipy(row: str) -> None:
    before = mebibytes("VmRSS:")
    make = prepare(row)
    # A virtual machine is slow to supply memory that has not been used lately.
    np.ones(512 << 20, np.uint8)
    # This forgets the peak so far.
    Path("/proc/self/clear_refs").write_text("5")
    start = time.perf_counter()
    matrix = make()
    print(matrix.nnz, time.perf_counter() - start, mebibytes("VmHWM:") - before)


def run(command: list[str]) -> Run:
    entries, seconds, peak = subprocess.check_output(command, timeout=300).split()
    return Run(int(entries), float(seconds), float(peak))


def compare(program: str) -> None:
    launcher = str(Path(__file__).resolve().parents[1] / "tools/mpi-run")
    commands = {
        "SciPy": [sys.executable, __file__, "--scipy"],
        "one rank": [launcher, "1", program],
        "two ranks": [launcher, "2", program],
        "two hosts": [launcher, "AB", program],
    }
    for row in "assemble", "transpose", "square":
        rounds = [[run([*command, row]) for command in commands.values()] for _ in range(REPEATS)]
        assert len({each.entries for runs in rounds for each in runs}) == 1, rounds
        for name, runs in zip(commands, zip(*rounds)):
            milliseconds = 1000 * statistics.median(each.seconds for each in runs)
            peak = statistics.median(each.mebibytes for each in runs)
            print(f"{row:10} {name:10} {milliseconds:7.1f} ms {peak:6.0f} MiB a process")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--scipy", row]:
            run_scipy(row)
        case [program]:
            compare(program)
        case _:
            sys.exit(__doc__)
