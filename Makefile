# ga-rs. Each target lists the Debian packages that it lacks. As root, or with APT=1, it installs them.
#
#   make demo       run a Global Arrays program in C on libarmci, and one in Rust on ga-core
#   make check      lint, and run the quick tests under MPICC
#   make test       lint, and test under Open MPI and MPICH, or under MPICC alone if it is given
#   make test-long  the slow and the huge tests, and then these:
#     make test-rdma      the engine and libarmci on a verbs device, in an emulated machine
#     make test-asan      the engine under AddressSanitizer
#     make test-openmpi5  the engine under Open MPI 5 from conda-forge (needs micromamba)
#     make test-openmpi507  the engine and libarmci under Open MPI 5.0.7, the same way
#     make test-mpich5    the engine under MPICH 5 from conda-forge (needs micromamba)
#     make test-intel     the engine and libarmci under Intel MPI from PyPI
#     make test-arm       the tests that need no launcher, for 64-bit Arm under QEMU (needs micromamba)
#   make test-ga    build Global Arrays with CMake on libarmci-comex.a, and run its own tests (options in CMAKE)
#   make test-nwchem  compare QA jobs of conda-forge's NWChem under `ga-rs run` with its own runtime (needs micromamba)
#   make install    install the command, libarmci.a and libarmci-comex.a under PREFIX (and libarmci.so with SHARED=1)
#   make uninstall  remove it again
#   make dist       write a source archive with its crates inside to target/dist
#   make deb        build a Debian package for each MPI, or for MPICC alone, in target/deb
#   make nwchem     build Debian's NWChem source, link it to libarmci and check three jobs
#   make bench      compare with Debian's ARMCI-MPI (options in BENCH, see BENCH=--help)
#   make bench-nwchem  time conda-forge's NWChem on its own runtimes and under `ga-rs run` (needs micromamba)
#   make bench-ccsd  time CCSD(T) on ga-tensor beside PySCF, which it installs from PyPI
#   make headers    write include/ again after a change to armci-compat

TEST_MPICCS := $(or $(MPICC),mpicc.openmpi mpicc.mpich)
MPICC ?= mpicc
PREFIX ?= /usr/local
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ga-rs
NWCHEM_DIR ?= $(CACHE)/nwchem-$(FAMILY)
export MPICC PREFIX SHARED DESTDIR APT

# These are worked out when a recipe runs, by which time MPI is installed.
FAMILY = $(if $(shell $(MPICC) -dM -E -include mpi.h -xc /dev/null | grep 'define OPEN_MPI '),openmpi,mpich)
TARGET = $(shell MPICC='$(MPICC)' tools/target-dir)
GA_LIBS = -lga-$(FAMILY) -lscalapack-$(FAMILY) -llapack -lblas -lgfortran -lm

OPEN_MPI := libopenmpi-dev openmpi-bin
MPICH := libmpich-dev mpich
GA := libglobalarrays-dev libarmci-mpi-dev libopenblas-dev gfortran libscalapack-openmpi-dev libscalapack-mpich-dev

.PHONY: help demo check test test-long test-ignored test-rdma test-asan test-openmpi5 test-openmpi507 test-mpich5
.PHONY: test-intel test-arm test-ga test-nwchem bench-nwchem bench-ccsd with-command
.PHONY: install uninstall dist deb nwchem bench headers with-mpi with-ga with-all
.NOTPARALLEL:

help:
	@sed -n '/^$$/q; s/^# \?//p' Makefile

with-mpi:
	@tools/need-packages build-essential \
	  $(if $(shell command -v '$(MPICC)'),,$(if $(findstring mpich,$(MPICC)),$(MPICH),$(OPEN_MPI)))

with-ga: with-mpi
	@tools/need-packages $(GA)

with-all: with-ga
	@tools/need-packages $(OPEN_MPI) $(MPICH) cmake flake8 git libclang-dev libucx-dev mypy pkg-config python3-numpy python3-scipy shellcheck

install: with-mpi
	@tools/install-armci "$$PREFIX"
	@tools/install-command "$$PREFIX"
	@echo "ga-rs: installed the command and libarmci for $(MPICC) under $$DESTDIR$$PREFIX" >&2

uninstall:
	@tools/install-armci --remove "$$PREFIX"
	@tools/install-command --remove "$$PREFIX"

dist:
	@tools/dist

deb: with-mpi
	@tools/need-packages dpkg-dev pkg-config \
	  $(if $(findstring openmpi,$(TEST_MPICCS)),$(OPEN_MPI)) $(if $(findstring mpich,$(TEST_MPICCS)),$(MPICH))
	@set -e; for compiler in $(TEST_MPICCS); do tools/build-deb $$compiler; done

demo: with-ga
	DESTDIR= SHARED= tools/install-armci '$(TARGET)/prefix'
	$(MPICC) -O2 examples/ga_demo.c -o '$(TARGET)/ga_demo' -I'$(TARGET)/prefix/include' \
	  $(GA_LIBS) '$(TARGET)/prefix/lib/libarmci.a'
	OPENBLAS_NUM_THREADS=1 timeout 120 tools/mpi-run 2 '$(TARGET)/ga_demo'
	tools/cargo build --release --locked -p ga-core --example heat
	timeout 120 tools/mpi-run 2 '$(TARGET)/release/examples/heat'

check: with-all
	tools/lint
	tools/test --quick '$(MPICC)'

test: with-all
	MPICC='$(firstword $(TEST_MPICCS))' tools/lint
	tools/test $(TEST_MPICCS)

test-long: test-ignored test-rdma test-asan test-openmpi5 test-openmpi507 test-mpich5 test-intel test-arm

test-ignored: with-all
	@tools/need-packages chromium dpkg-dev
	tools/test --long $(TEST_MPICCS)

test-rdma: with-all
	@tools/need-packages busybox-static cpio ibverbs-providers iproute2 kmod qemu-system-x86
	tools/test-engine rdma $(TESTS)

test-asan test-openmpi5 test-openmpi507 test-mpich5 test-intel: test-%: with-mpi
	@tools/need-packages iproute2 libucx-dev
	tools/test-engine $* $(TESTS)

test-arm: with-mpi
	@tools/need-packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	tools/test-arm '$(CACHE)/arm'

test-ga: with-mpi
	@tools/need-packages cmake dpkg-dev gfortran m4
	tools/test-ga '$(CACHE)/ga-$(FAMILY)' $(CMAKE)

with-command: with-mpi
	tools/cargo build --release --locked -p ga-rs --bins

test-nwchem: with-command
	@tools/need-packages dpkg-dev iproute2
	test -d '$(CACHE)/nwchem-source' || { mkdir -p '$(CACHE)' && tools/debian-source nwchem '$(CACHE)/nwchem-source'; }
	tools/nwchem/compare '$(TARGET)/release/ga-rs' '$(CACHE)/nwchem-source/QA' $(TESTS)

bench-nwchem: with-command
	@tools/need-packages iproute2 python3
	python3 benchmarks/nwchem.py '$(TARGET)/release/ga-rs' $(REPEATS)

bench-ccsd: with-mpi
	@tools/need-packages iproute2 python3-venv
	python3 -m venv '$(CACHE)/pyscf' && '$(CACHE)/pyscf/bin/pip' install --quiet psutil pyscf
	tools/cargo build --release --locked -p ga-tensor --example ccsd -p ga-core-rows --features science --bin ga-core-science
	'$(CACHE)/pyscf/bin/python' benchmarks/ccsd.py '$(TARGET)/release/examples/ccsd' '$(TARGET)/release/ga-core-science' '$(CACHE)'

nwchem: with-ga
	@tools/need-packages autoconf automake csh dpkg-dev libtool nwchem-data zlib1g-dev
	DESTDIR= SHARED= tools/install-armci '$(TARGET)/prefix'
	@binary=$$(tools/nwchem/build $(FAMILY) '$(NWCHEM_DIR)' '$(TARGET)/prefix') && \
	  echo "$$binary" && tools/nwchem/check "$$binary" 2

bench: with-ga
	tools/cargo run --release --locked -p benchmarks -- $(BENCH)

headers: with-mpi
	UPDATE_HEADERS=1 tools/cargo test --test headers
