"""Times CCSD(T) of the water dimer in cc-pVTZ on two cores: ours beside PySCF's.

Usage: ccsd.py EXAMPLE SCIENCE FOLDER, where EXAMPLE is a release build of the example ccsd, and
SCIENCE one of ga-core-science. The integrals are kept in FOLDER. Each figure is the median of
interleaved runs, and an iteration is the median of a run's updates of the amplitudes.
"""

import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil  # type: ignore[import-untyped]
from pyscf import cc  # type: ignore[import-untyped]

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "ga-tensor/examples"))
import integrals  # type: ignore[import-not-found]  # noqa: E402

REPEATS = 3
# PySCF's own OpenBLAS is older than some processors, and falls back to a slow kernel on them.
PYSCF_SETTINGS = {"OMP_NUM_THREADS": "2", "OPENBLAS_CORETYPE": "Haswell"}


def time_pyscf() -> None:
    """Prints its times as the example does."""
    solver = cc.CCSD(integrals.solve_hartree_fock("dimer", "cc-pvtz"))
    transformed = solver.ao2mo()
    _, t1, t2 = solver.init_amps(transformed)
    for _ in range(3):
        start = time.perf_counter()
        t1, t2 = solver.update_amps(t1, t2, transformed)
        print(f"update in {time.perf_counter() - start} s")
    start = time.perf_counter()
    energy = solver.ccsd_t(t1, t2, transformed)
    print(f"(T) {energy} in {time.perf_counter() - start} s")


def on_two_ranks(placement: str, *command: str) -> list[str]:
    pinned = 'exec taskset -c "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" "$@"'
    return [str(ROOT / "tools/mpi-run"), placement, "sh", "-c", pinned, "sh", *command]


def peak_mebibytes(command: list[str]) -> float:
    """The greatest sum of the proportional set sizes of a job's processes, sampled as it runs."""
    peak = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            try:
                peak = max(peak, sum(it.memory_full_info().pss for it in job.children(True)))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.05)
    assert job.returncode == 0
    return peak / 2**20


def compare(example: str, science: str, folder: Path) -> None:
    file = folder / "dimer-cc-pvtz.npz"
    if not file.exists():
        draft = folder / "draft.npz"
        integrals.write(integrals.solve_hartree_fock("dimer", "cc-pvtz"), draft)
        draft.rename(file)
    commands = {
        "PySCF": [sys.executable, __file__, "--pyscf"],
        "dense, one host": on_two_ranks("2", science, "dense-ccsd"),
        "dense, two hosts": on_two_ranks("AB", science, "dense-ccsd"),
        "symmetric, one host": on_two_ranks("2", example, str(file)),
        "symmetric, two hosts": on_two_ranks("AB", example, str(file)),
    }
    settings = PYSCF_SETTINGS | dict(os.environ)
    outputs: dict[str, list[str]] = {name: [] for name in commands}
    for _ in range(REPEATS):
        for name, command in commands.items():
            output = subprocess.check_output(command, env=settings, text=True, timeout=600)
            outputs[name].append(output)
    for work, pattern in ("iteration", r"update in (\S+) s"), ("(T)", r"\(T\) \S+ in (\S+) s"):
        for name, runs in outputs.items():
            times = [[float(seconds) for seconds in re.findall(pattern, run)] for run in runs]
            if times[0]:
                seconds = statistics.median(statistics.median(run) for run in times)
                print(f"{work:10} {name:22} {seconds:7.3f} s")
    print(f"peak memory of all ranks: {peak_mebibytes(commands['symmetric, one host']):.0f} MiB")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--pyscf"]:
            time_pyscf()
        case [example, science, folder]:
            compare(example, science, Path(folder))
        case _:
            sys.exit(__doc__)
