"""Has PySCF write a molecule's integrals, and its own CCSD(T) energies, for the examples here.

The file holds `integrals`, which is (pq|rs) with its eightfold symmetry packed as PySCF packs it.
The `occupied` orbitals come first. Each orbital has an entry in `energies`, `irreps` and `spins`.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pyscf import ao2mo, cc, gto, scf  # type: ignore[import-untyped]

MOLECULES = {
    "water": "O 0 0 0.1173; H 0 0.7572 -0.4692; H 0 -0.7572 -0.4692",
    "dimer": "O -1.551007 -0.114520 0; H -1.934259 0.762503 0; H -0.599677 0.040712 0;"
    "O 1.350625 0.111469 0; H 1.680398 -0.373741 -0.758561; H 1.680398 -0.373741 0.758561",
}


class Orbitals(NamedTuple):
    """One entry for each orbital. `coefficients` has a column for each orbital."""

    coefficients: np.ndarray
    energies: np.ndarray
    is_virtual: np.ndarray
    irreps: np.ndarray
    spins: np.ndarray


def solve_hartree_fock(name: str, basis: str, symmetry: bool = False, cation: bool = False) -> Any:
    """A cation has an odd electron, and so gets orbitals of its own for each spin."""
    molecule = gto.M(
        atom=MOLECULES[name], basis=basis, symmetry=symmetry, charge=cation, spin=cation, verbose=0
    )
    field = scf.HF(molecule).run(conv_tol=1e-12, conv_tol_grad=1e-9, max_cycle=300)
    if not field.converged:
        raise SystemExit("PySCF's Hartree-Fock did not converge")
    return field


def sorted_orbitals(field: Any) -> Orbitals:
    """Sorted so that each space is a few runs of equal labels."""
    energies = np.ravel(field.mo_energy)
    is_open_shell = field.mol.spin != 0
    irreps = np.ravel(field.get_orbsym()) if field.mol.symmetry else np.zeros(len(energies), int)
    spins = np.repeat([1, -1], len(energies) // 2) if is_open_shell else np.zeros_like(irreps)
    coefficients = np.hstack(field.mo_coeff) if is_open_shell else np.asarray(field.mo_coeff)
    is_virtual = np.ravel(field.mo_occ) == 0
    order = np.lexsort((irreps, spins, is_virtual))
    return Orbitals(
        coefficients[:, order], energies[order], is_virtual[order], irreps[order], spins[order]
    )


def packed_integrals(field: Any, orbitals: Orbitals) -> np.ndarray:
    """The integrals that spin or the point group forbids are exactly zero."""
    pairs = ao2mo.full(field.mol.intor("int2e", aosym="s8"), orbitals.coefficients)
    first, second = np.tril_indices(len(orbitals.energies))
    same_spin = orbitals.spins[first] == orbitals.spins[second]
    irreps = orbitals.irreps[first] ^ orbitals.irreps[second]
    pairs[~np.outer(same_spin, same_spin) | (irreps[:, None] != irreps)] = 0
    return ao2mo.restore(8, pairs, len(orbitals.energies))


def write(field: Any, path: Path) -> None:
    solver = cc.CCSD(field).run(conv_tol=1e-11, conv_tol_normt=1e-9, max_cycle=200, diis_space=10)
    if not solver.converged:
        raise SystemExit("PySCF's CCSD did not converge")
    orbitals = sorted_orbitals(field)
    integrals = packed_integrals(field, orbitals)
    save = np.savez_compressed if integrals.nbytes < 1 << 24 else np.savez
    save(
        path,
        integrals=integrals,
        occupied=np.count_nonzero(~orbitals.is_virtual),
        energies=orbitals.energies,
        irreps=orbitals.irreps,
        spins=orbitals.spins,
        ccsd=solver.e_corr,
        triples=solver.ccsd_t(),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("molecule", choices=MOLECULES)
    parser.add_argument("basis", help="such as 6-31g or cc-pvtz")
    parser.add_argument("path", type=Path, help="the .npz file to write")
    parser.add_argument("--symmetry", action="store_true", help="label orbitals by point group")
    parser.add_argument("--cation", action="store_true", help="write the cation's spin orbitals")
    given = parser.parse_args()
    write(solve_hartree_fock(given.molecule, given.basis, given.symmetry, given.cation), given.path)
