//! The compiler's settings: full optimisation for users, and the checks for tests.

use crate::support::{Outside, make};
use harness::{root, run_tool};
use serde_json::Value;
use std::process::Command;

/// The profile of each library and program that a Cargo command would compile, by name. What runs
/// only during the build is left out.
fn profiles(command: &str) -> Vec<(String, Value)> {
    let host = run_tool(Command::new("rustc").args(["--print", "host-tuple"]));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).env("RUSTC_BOOTSTRAP", "1");
    cargo.args(command.split(' '));
    cargo.args(["--workspace", "-Zunstable-options", "--unit-graph"]);
    let graph = run_tool(cargo.args(["--target", host.trim()]));
    let graph: Value = serde_json::from_str(&graph).unwrap();
    let found: Vec<_> = (graph["units"].as_array().unwrap().iter())
        .filter(|unit| unit["platform"].is_string() && unit["mode"] != "run-custom-build")
        .map(|unit| (unit["target"]["name"].to_string(), unit["profile"].clone()))
        .collect();
    assert!(found.iter().any(|(name, _)| name == r#""rma_engine""#));
    found
}

#[test]
fn a_release_build_optimises_every_crate() {
    for (name, profile) in profiles("build --release") {
        let optimised = profile["opt_level"] == "3" && profile["debug_assertions"] == false;
        assert!(optimised, "{name}: {profile}");
    }
}

#[test]
fn a_test_build_checks_every_crate() {
    for (name, profile) in profiles("test") {
        let checked = profile["overflow_checks"] == true && profile["debug_assertions"] == true;
        assert!(checked, "{name}: {profile}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_users_flags_keep_the_jump_alignment() {
    let outside = Outside::new();
    for variable in ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS"] {
        // rustc refuses the made-up flag `--mine`, so Cargo prints rustc's command line and builds
        // nothing.
        let mut install = make("install");
        install.env_remove("CARGO_ENCODED_RUSTFLAGS");
        install.env("PREFIX", &outside.0).env(variable, "--mine");
        let errors = String::from_utf8(install.output().unwrap().stderr).unwrap();
        let both = "--mine -Cllvm-args=-x86-branches-within-32B-boundaries";
        assert!(errors.contains(both), "{variable}: {errors}");
    }
}
