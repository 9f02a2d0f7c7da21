//! A user's folder, and the two ways in which the user builds a program there.

use harness::{Job, root, run_tool};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

/// A folder outside the checkout, with a copy of `consumer/`. Dropping the value removes the
/// folder.
pub struct Outside(pub PathBuf);

impl Outside {
    pub fn new() -> Outside {
        let process = std::process::id();
        let thread = thread::current();
        let test = thread.name().unwrap().replace("::", "-");
        let folder = env::temp_dir().join(format!("ga-rs-{test}-{process}"));
        fs::create_dir(&folder).unwrap();
        let outside = Outside(folder);
        outside.shell(
            r#"cp -r "$1" ."#,
            &[&root().join("tests/packages/consumer")],
        );
        outside
    }

    /// Runs a script in this folder, and returns the script's output.
    pub fn shell(&self, script: &str, arguments: &[&Path]) -> String {
        let mut shell = Command::new("bash");
        shell.args(["-euo", "pipefail", "-c", script, "test"]);
        run_tool(shell.args(arguments).current_dir(&self.0))
    }

    /// Builds and checks a program with the flags of the pkg-config package `name`. `search` is
    /// added to pkg-config's path.
    pub fn check_pkg_config(&self, search: &Path, name: &str) {
        let script = format!(
            r#"export PKG_CONFIG_PATH=$1
               eval "$(pkg-config --variable=mpicc {name}) consumer/ring.c -o ring $(pkg-config --cflags --libs {name})""#
        );
        self.shell(&script, &[search]);
        check_ring(&self.0.join("ring"));
    }

    /// `command` is an installed ga-rs, which must find the library that it preloads.
    pub fn check_run(&self, command: &Path) {
        let script = r#"${MPICC:-mpicc} "$1"/command/run/{user,comex}.c -o on-comex"#;
        self.shell(script, &[&root().join("tests")]);
        let program = self.0.join("on-comex");
        Job::ranks(2)
            .run(command, &["run", program.to_str().unwrap()])
            .assert_success();
    }

    /// Builds and checks a program with CMake, which is not told which MPI to use. Returns the
    /// program's path.
    pub fn check_cmake(&self, prefix: &Path) -> PathBuf {
        let script = r#"unset MPICC; cmake -S consumer -B build -DCMAKE_PREFIX_PATH="$1"; cmake --build build"#;
        self.shell(script, &[prefix]);
        let program = self.0.join("build/ring");
        check_ring(&program);
        program
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

fn check_ring(program: &Path) {
    let lines = [
        "rank 0 got 1 by route shared",
        "rank 1 got 0 by route shared",
    ];
    Job::ranks(2)
        .run(program, &[])
        .assert_success()
        .assert_printed(&lines);
}

/// `make` in the checkout, with none of the variables of a `make` that runs the tests.
pub fn make(target: &str) -> Command {
    let mut make = Command::new("make");
    for name in ["MAKEFLAGS", "DESTDIR", "SHARED", "ARMCI_TEST_ARCHIVE"] {
        make.env_remove(name);
    }
    make.arg("-sC").arg(root()).arg(target);
    make
}
