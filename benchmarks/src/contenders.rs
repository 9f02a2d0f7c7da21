//! Who runs each suite, and how their programs are built.

use crate::Result;
use crate::options::{Hosts, Options, Peer, Settings, Suite};
use harness::{Mpi, compile, mpicc, root, run_tool, scratch};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The name of the contender that uses no library, and so shows the least time that the hardware allows.
pub const FLOOR: &str = "floor";

/// A program with the command line and output that `c/timing.h` describes, in any language.
pub struct Contender {
    pub name: String,
    pub program: PathBuf,
    pub settings: Settings,
}

/// The folder in which this checkout's ARMCI is installed, on first use.
static OUR_PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = scratch().join("armci");
    run_tool(Command::new(root().join("tools/install-armci")).arg(&prefix));
    prefix
});

/// The contenders of one table, while they are being added.
struct Roster<'a> {
    suite: Suite,
    hosts: Hosts,
    /// The names that `--without` gives.
    left_out: &'a [String],
    contenders: Vec<Contender>,
}

impl Roster<'_> {
    /// Adds a contender and builds its program, unless the contender is left out.
    fn add(
        &mut self,
        name: &str,
        settings: Settings,
        build: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<()> {
        if self.contenders.iter().any(|other| other.name == name) {
            return Err(format!("two contenders are named {name}").into());
        }
        if !self.left_out.iter().any(|left_out| left_out == name) {
            self.contenders.push(Contender {
                name: name.into(),
                program: build()?,
                settings,
            });
        }
        Ok(())
    }

    /// Adds `peer`, if what is installed under its prefix can run the suite.
    fn add_peer(&mut self, peer: &Peer) -> Result<()> {
        let suite = self.suite;
        let name = &peer.name;
        let settings = peer.settings.clone();
        let prefix = peer.prefix.as_ref().unwrap_or_else(|| &OUR_PREFIX);
        if let Some(flags) = built_by_cmake(prefix) {
            if suite == Suite::Ga {
                self.add(name, settings, || Ok(program(name, "ga", flags)))?;
            }
            return Ok(());
        }
        let has_ga = prefix.join("include/ga.h").exists();
        let header = std::fs::read_to_string(prefix.join("include/armci.h"));
        let is_ga_rs = header.is_ok_and(|header| header.contains("ARMCI_GA_RS"));
        if is_ga_rs {
            self.add(name, our_settings(settings, self.hosts), || {
                if has_ga {
                    Ok(on_peer(name, suite, prefix))
                } else {
                    on_debians_ga(name, suite, installed_in(prefix))
                }
            })?;
        } else if suite != Suite::Ga || has_ga {
            let settings = with_tcp_windows(settings, self.hosts);
            self.add(name, settings, || Ok(on_peer(name, suite, prefix)))?;
        }
        Ok(())
    }
}

/// The contenders of one table. The ratios are taken against the first.
pub fn build(options: &Options, suite: Suite, hosts: Hosts) -> Result<Vec<Contender>> {
    let mut roster = Roster {
        suite,
        hosts,
        left_out: &options.without,
        contenders: Vec::new(),
    };
    let ours = || our_settings(Settings::default(), hosts);
    if suite == Suite::Ga {
        roster.add("ga-core", ours(), || Ok(ga_core_rows()))?;
    }
    roster.add("ga-rs", ours(), || {
        on_debians_ga("ga-rs", suite, installed_in(&OUR_PREFIX))
    })?;
    roster.add("debian", debian_settings(hosts), || {
        on_debians_ga("debian", suite, vec![debian_archive("armci")?])
    })?;
    for peer in &options.peer {
        roster.add_peer(peer)?;
    }
    if suite != Suite::Ga {
        roster.add(FLOOR, Settings::default(), || {
            Ok(floor(FLOOR, suite, hosts))
        })?;
    }
    Ok(roster.contenders)
}

/// Builds the program of the `ga-core` contender. That program is a package of its own, so that the
/// other suites can run without building `ga-core`.
fn ga_core_rows() -> PathBuf {
    let target = run_tool(&mut Command::new(root().join("tools/target-dir")));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(words(
        "build --release --locked -p ga-core-rows --target-dir",
    ));
    run_tool(cargo.arg(target.trim_end()).current_dir(root()));
    Path::new(target.trim_end()).join("release/ga-core-rows")
}

/// Debian's Open MPI 4 has no windows between hosts until this is set.
fn with_tcp_windows(mut settings: Settings, hosts: Hosts) -> Settings {
    if hosts == Hosts::Two && Mpi::is_open_mpi_4() {
        let setting = ("OMPI_MCA_osc".into(), "sm,pt2pt".into());
        settings.env.insert(0, setting);
    }
    settings
}

/// A build of ga-rs gets MPI as it is installed. Only the `rma` route needs windows between hosts.
fn our_settings(settings: Settings, hosts: Hosts) -> Settings {
    let own_setting = settings.env.iter().rfind(|(name, _)| name == "GA_RS_ROUTE");
    let route = match own_setting {
        Some((_, value)) => Some(value.clone()),
        None => std::env::var("GA_RS_ROUTE").ok(),
    };
    if route.as_deref() == Some("rma") {
        with_tcp_windows(settings, hosts)
    } else {
        settings
    }
}

fn debian_settings(hosts: Hosts) -> Settings {
    let mut settings = with_tcp_windows(Settings::default(), hosts);
    if Mpi::current() == Mpi::Mpich {
        // With MPICH 4.0's allocated windows, ARMCI-MPI's data land in the wrong place.
        let setting = ("ARMCI_USE_WIN_ALLOCATE".into(), "0".into());
        settings.env.push(setting);
    }
    settings
}

fn debian_archive(name: &str) -> Result<String> {
    let file = format!("lib{name}-{}.a", Mpi::current().debian_suffix());
    let found = run_tool(mpicc().arg(format!("-print-file-name={file}")));
    if !Path::new(found.trim()).is_absolute() {
        return Err(format!("no {file}: install libarmci-mpi-dev and libglobalarrays-dev").into());
    }
    Ok(found.trim().into())
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

/// The compiler's flags for the ARMCI that is installed under `prefix`.
fn installed_in(prefix: &Path) -> Vec<String> {
    let prefix = prefix.display();
    vec![
        format!("-isystem{prefix}/include"),
        format!("-L{prefix}/lib"),
        format!("-Wl,-rpath,{prefix}/lib"),
        "-larmci".into(),
    ]
}

fn source(suite: Suite) -> &'static str {
    match suite {
        Suite::Armci => "armci",
        Suite::Tasks => "tasks",
        Suite::Ga => "ga",
    }
}

fn program(name: &str, source: &str, flags: Vec<String>) -> PathBuf {
    let sources = words(&format!(
        "-O2 benchmarks/c/{source}.c benchmarks/c/timing.c"
    ));
    compile(&format!("{source}-{name}"), [sources, flags].concat())
}

/// Builds a suite with the flags `armci`. The GA suite also gets Debian's Global Arrays.
fn on_debians_ga(name: &str, suite: Suite, armci: Vec<String>) -> Result<PathBuf> {
    if suite != Suite::Ga {
        return Ok(program(name, source(suite), armci));
    }
    let mpi = Mpi::current().debian_suffix();
    let rest = words(&format!("-lscalapack-{mpi} -llapack -lblas -lgfortran -lm"));
    let flags = [vec![debian_archive("ga")?], armci, rest];
    Ok(program(name, "ga", flags.concat()))
}

/// The flags for a Global Arrays that CMake installed, whose library holds its ARMCI.
fn built_by_cmake(prefix: &Path) -> Option<Vec<String>> {
    let headers = prefix.join("include/ga");
    let libraries = prefix.join("lib");
    let mut flags = vec![
        format!("-isystem{}", headers.display()),
        format!("-L{}", libraries.display()),
    ];
    flags.extend(words("-lga -llapack -lblas -lgfortran -lm"));
    headers.join("ga.h").exists().then_some(flags)
}

/// Builds a suite with the ARMCI, and for the GA suite the Global Arrays, that are installed under `prefix`.
fn on_peer(name: &str, suite: Suite, prefix: &Path) -> PathBuf {
    let mut armci = installed_in(prefix);
    if prefix.join("include/comex.h").exists() {
        armci.extend(words("-lcomex -lblas -lm"));
    }
    match suite {
        Suite::Armci | Suite::Tasks => program(name, source(suite), armci),
        Suite::Ga => {
            let rest = words("-llapack -lblas -lgfortran -lm");
            program(name, "ga", [words("-lga"), armci, rest].concat())
        }
    }
}

fn floor(name: &str, suite: Suite, hosts: Hosts) -> PathBuf {
    let mut flags = words("-DFLOOR -O3 -march=native -pthread");
    if cfg!(target_arch = "x86_64") {
        flags.extend(words(
            "-mprefer-vector-width=512 -Wa,-mbranches-within-32B-boundaries",
        ));
    }
    if suite == Suite::Armci && hosts == Hosts::Two {
        program(name, "ping_pong", flags)
    } else {
        program(name, source(suite), flags)
    }
}
