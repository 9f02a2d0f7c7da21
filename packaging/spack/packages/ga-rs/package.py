"""The Spack recipe. It builds the checkout, or the unpacked archive, that holds it."""

from pathlib import Path

from spack.package import MakefilePackage, Prefix, Spec, depends_on, license, variant, version


class GaRs(MakefilePackage):
    """A drop-in ARMCI for Global Arrays and NWChem."""

    has_code = False

    license("MIT OR Apache-2.0")
    version("0.1.0")
    variant("shared", default=False, description="Install libarmci.so too")

    depends_on("c", type="build")
    depends_on("rust@1.89:", type="build")
    depends_on("mpi@3:")

    def build(self, spec: Spec, prefix: Prefix) -> None:
        """`make install` builds what it needs."""

    @property
    def install_targets(self) -> list[str]:
        return [
            f"--directory={Path(__file__).resolve().parents[4]}",
            "install",
            "APT=0",
            f"PREFIX={self.prefix}",
            f"MPICC={self.spec['mpi'].mpicc}",
            f"SHARED={int(self.spec.satisfies('+shared'))}",
        ]
