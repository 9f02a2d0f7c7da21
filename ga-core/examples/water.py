"""Has PySCF write the integrals of water, and its own energies, for hartree_fock.rs."""

import argparse
from pathlib import Path

import numpy as np
from pyscf import gto, mp, scf  # type: ignore[import-untyped]

WATER = "O 0 0 0.1173; H 0 0.7572 -0.4692; H 0 -0.7572 -0.4692"


def write(basis: str, path: Path) -> None:
    """Saves the integrals over `basis`, in atomic units."""
    molecule = gto.M(atom=WATER, basis=basis, verbose=0)
    field = scf.RHF(molecule).run(conv_tol=1e-13, conv_tol_grad=1e-10, max_cycle=300)
    if not field.converged:
        raise SystemExit("PySCF did not converge")
    np.savez_compressed(
        path,
        overlap=field.get_ovlp(),
        core=field.get_hcore(),
        repulsion=molecule.intor("int2e"),
        occupied=molecule.nelectron // 2,
        nuclei=molecule.energy_nuc(),
        hartree_fock=field.e_tot,
        mp2=mp.MP2(field).run().e_corr,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("basis", help="such as sto-3g or cc-pvdz")
    parser.add_argument("path", type=Path, help="the .npz file to write")
    arguments = parser.parse_args()
    write(arguments.basis, arguments.path)
