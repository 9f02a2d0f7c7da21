"""Times conda-forge's NWChem on its default runtime, on progress ranks and under `ga-rs run`.

Usage: nwchem.py GA_RS [REPEATS], where GA_RS is the command, built for Open MPI.
Each figure is the median of interleaved runs, and each run's energy is checked.
"""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

TOOLS = Path(__file__).resolve().parents[1] / "tools/nwchem"
JOBS = ["ccsd", "dft", "mp2"]


class Contender(NamedTuple):
    name: str
    prefix: Path
    command: list[str]
    has_progress_ranks: bool


class Placement(NamedTuple):
    hosts: str
    """As tools/mpi-run takes it."""
    cores: list[int]
    """The core of each rank."""


def install(build: str) -> Path:
    return Path(subprocess.check_output([TOOLS / "install", build], text=True).strip())


def place(contender: Contender, hosts: int) -> Placement:
    """Everyone gets the same two cores. A progress rank is the last on its host."""
    first, second = sorted(os.sched_getaffinity(0))[:2]
    if not contender.has_progress_ranks:
        return Placement("2" if hosts == 1 else "AB", [first, second])
    if hosts == 1:
        return Placement("3", [first, second, second])
    return Placement("AABB", [first, first, second, second])


def seconds(contender: Contender, hosts: int, job: str) -> float:
    placement = place(contender, hosts)
    command = shlex.join([*contender.command, str(contender.prefix / "bin/nwchem")])
    cores = " ".join(map(str, placement.cores))
    environment = os.environ | {
        "MPICC": str(contender.prefix / "bin/mpicc"),
        "OMPI_CC": "cc",
        "OMP_NUM_THREADS": "1",
        "MPI_RUN_YIELD": str(int(contender.has_progress_ranks)),
        "NWCHEM_BASIS_LIBRARY": f"{contender.prefix}/share/nwchem/libraries/",
    }
    with tempfile.TemporaryDirectory() as folder:
        # NWChem finds its MPI by itself, so a user has none of the search path that mpi-run adds.
        pinned = Path(folder, "nwchem")
        pinned.write_text(
            f"#!/bin/bash\ncores=({cores})\nunset LD_LIBRARY_PATH\n"
            f'exec taskset -c "${{cores[OMPI_COMM_WORLD_RANK]}}" {command} "$@"\n'
        )
        pinned.chmod(0o755)
        check = [str(TOOLS / "check"), str(pinned), placement.hosts, job]
        line = subprocess.check_output(check, env=environment, text=True)
    return float(line.split(" hartree ")[1].split()[0])


def compare(ga_rs: str, repeats: int) -> None:
    default = Contender("default", install("ts"), [], False)
    progress = Contender("progress ranks", install("pr"), [], True)
    ours = Contender("ga-rs", default.prefix, [os.path.abspath(ga_rs), "run"], False)
    contenders = [default, progress, ours]
    print("| Hosts | Job | Default | Progress ranks | ga-rs | Over default | Over progress ranks |")
    print("|---" * 7 + "|")
    for hosts in 1, 2:
        gains = []
        for job in JOBS:
            rounds = [[seconds(each, hosts, job) for each in contenders] for _ in range(repeats)]
            *theirs, our_time = [statistics.median(runs) for runs in zip(*rounds)]
            gains.append([time / our_time for time in theirs])
            times = " | ".join(f"{time:.2f} s" for time in [*theirs, our_time])
            ratios = " | ".join(f"{gain:.2f}x" for gain in gains[-1])
            print(f"| {hosts} | {job} | {times} | {ratios} |", flush=True)
        means = " | ".join(f"{statistics.geometric_mean(column):.2f}x" for column in zip(*gains))
        print(f"| {hosts} | Geometric mean | | | | {means} |")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [command]:
            compare(command, 3)
        case [command, count]:
            compare(command, int(count))
        case _:
            sys.exit(__doc__)
