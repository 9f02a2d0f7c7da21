//! Who runs each suite, and how their programs are built.

use crate::Result;
use crate::options::{Hosts, Options, Settings, Suite};
use harness::{Mpi, compile, mpicc, root, run_tool, scratch};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The name of the contender that has no library.
pub const FLOOR: &str = "floor";

/// A program with the command line and output that `c/timing.h` describes, in any language.
pub struct Contender {
    pub name: String,
    pub program: PathBuf,
    pub settings: Settings,
}

static OUR_PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = scratch().join("armci");
    run_tool(Command::new(root().join("tools/install-armci")).arg(&prefix));
    prefix
});

/// The contenders of one table. The ratios are taken against the first.
pub fn build(options: &Options, suite: Suite, hosts: Hosts) -> Result<Vec<Contender>> {
    let mut all = Vec::new();
    let mut enter = |name: &str, settings: Settings, build: &dyn Fn(&str) -> Result<PathBuf>| {
        if all.iter().any(|other: &Contender| other.name == name) {
            return Err(format!("two contenders are named {name}").into());
        }
        if !options.without.iter().any(|left_out| left_out == name) {
            all.push(Contender {
                name: name.into(),
                program: build(name)?,
                settings,
            });
        }
        Result::Ok(())
    };

    let ours = || our_settings(Settings::default(), hosts);
    if suite == Suite::Ga {
        enter("ga-core", ours(), &|_| Ok(ga_core_rows()))?;
    }
    enter("ga-rs", ours(), &|name| {
        on_debians_ga(name, suite, installed_in(&OUR_PREFIX))
    })?;
    enter("debian", debian_settings(hosts), &|name| {
        on_debians_ga(name, suite, vec![debian_archive("armci")?])
    })?;
    for peer in &options.peer {
        let prefix = peer.prefix.as_ref().unwrap_or_else(|| &OUR_PREFIX);
        let (settings, has_ga) = (peer.settings.clone(), prefix.join("include/ga.h").exists());
        if let Some(flags) = built_by_cmake(prefix) {
            if suite == Suite::Ga {
                enter(&peer.name, settings, &|name| {
                    Ok(program(name, "ga", flags.clone()))
                })?;
            }
            continue;
        }
        let header = std::fs::read_to_string(prefix.join("include/armci.h"));
        if header.is_ok_and(|header| header.contains("ARMCI_GA_RS")) {
            enter(
                &peer.name,
                our_settings(settings, hosts),
                &|name| match has_ga {
                    true => Ok(on_peer(name, suite, prefix)),
                    false => on_debians_ga(name, suite, installed_in(prefix)),
                },
            )?;
        } else if suite != Suite::Ga || has_ga {
            enter(&peer.name, with_tcp_windows(settings, hosts), &|name| {
                Ok(on_peer(name, suite, prefix))
            })?;
        }
    }
    if suite != Suite::Ga {
        enter(FLOOR, Settings::default(), &|name| {
            Ok(floor(name, suite, hosts))
        })?;
    }
    Ok(all)
}

/// A package of its own, built on demand, so that the other suite needs none of its dependencies.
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

/// A ga-rs gets MPI as installed, unless it is asked for the `rma` route.
fn our_settings(settings: Settings, hosts: Hosts) -> Settings {
    let own = settings.env.iter().rfind(|(name, _)| name == "GA_RS_ROUTE");
    let route = own.map(|(_, value)| value.clone());
    match route.or(std::env::var("GA_RS_ROUTE").ok()).as_deref() {
        Some("rma") => with_tcp_windows(settings, hosts),
        _ => settings,
    }
}

fn debian_settings(hosts: Hosts) -> Settings {
    let mut settings = with_tcp_windows(Settings::default(), hosts);
    if Mpi::current() == Mpi::Mpich {
        // With MPICH 4.0's allocated windows, its data land in the wrong place.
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
    let (headers, libraries) = (prefix.join("include/ga"), prefix.join("lib"));
    let mut flags = vec![
        format!("-isystem{}", headers.display()),
        format!("-L{}", libraries.display()),
    ];
    flags.extend(words("-lga -llapack -lblas -lgfortran -lm"));
    headers.join("ga.h").exists().then_some(flags)
}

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
    match (suite, hosts) {
        (Suite::Armci, Hosts::Two) => program(name, "ping_pong", flags),
        _ => program(name, source(suite), flags),
    }
}
