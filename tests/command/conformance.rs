//! `ga-rs conformance`, on scripts that behave as the public suites' programs do.

use crate::support::{folder, ga_rs};
use serde_json::Value;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

fn script(folder: &Path, name: &str, body: &str) {
    let path = folder.join(name);
    fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn judges_each_kind_of_test() {
    let cases = [
        (
            "good.x",
            "echo No errors found; echo Error=0.000000; echo ' 1 error= 0.3'",
            "passed",
        ),
        (
            "failsafe",
            "echo failsafe test_error_codes; echo SHOULD FAIL; echo; echo ' failure'",
            "passed",
        ),
        (
            "own_thread_level",
            r#"test -z "$OMPI_MPI_THREAD_LEVEL" -a -n "$PATH""#,
            "passed",
        ),
        ("test_assert", "echo error; exit 1", "passed"),
        ("test_assert.x", "true", "failed"),
        ("exits", "exit 3", "failed"),
        (
            "shouts",
            "printf 'PUT FAILS <&\\033\\377\\n' >&2; seq 1000",
            "failed",
        ),
        ("mutters", "printf 'GA_Acc is not OK'", "failed"),
        ("inexact", "echo Error=0.500000", "failed"),
        ("hangs", "exec sleep 100", "failed"),
        (
            "lost_ranks",
            "echo USAGE: 2 '<=' processes - got 1",
            "failed",
        ),
        (
            "perf.x",
            "echo Program requires 4 GA processes; exit 1",
            "skipped",
        ),
        (
            "test_groups.x",
            "echo Test needs at least 4 processors",
            "skipped",
        ),
        ("test2.x", "exit 1", "skipped"),
        ("unwanted", "exit 1", "skipped"),
    ];
    let folder = folder();
    for (name, body, _) in cases {
        script(&folder, name, body);
    }
    script(&folder, "source.c", "exit 1");
    let arguments =
        "conformance . -n 3 --launcher env --time-limit 2 --skip unwanted --json --junit r.xml";
    let ran = ga_rs(&folder, &arguments.split(' ').collect::<Vec<_>>());
    let results: Value = serde_json::from_str(&ran.assert_exit(1).stdout).unwrap();
    let tests = results["tests"].as_array().unwrap();
    assert_eq!(tests.len(), cases.len());
    for (name, _, status) in cases {
        let test = tests
            .iter()
            .find(|test| test["program"] == format!("./{name}"));
        assert_eq!(test.unwrap()["status"], status, "{test:?}");
    }
    assert!(ran.stderr.contains("[1/15] exits ... FAILED"), "{ran:?}");
    let xml = fs::read_to_string(folder.join("r.xml")).unwrap();
    assert!(
        xml.contains(r#"tests="15" failures="7" errors="0" skipped="4""#),
        "{xml}"
    );
    assert!(
        xml.contains("PUT FAILS &lt;&amp;\u{fffd}\u{fffd}\""),
        "{xml}"
    );
}

#[test]
fn only_an_abort_passes_the_test_that_must_abort() {
    let folder = folder();
    for (body, exit) in [
        ("ulimit -c 0; kill -ABRT $$", 0),
        ("exit 134", 0),
        ("exit 255", 0),
        ("kill -KILL $$", 1),
        ("ulimit -c 0; kill -SEGV $$", 1),
        ("exit 137", 1),
        ("exit 127", 1),
    ] {
        script(&folder, "test_assert", body);
        ga_rs(&folder, &["conformance", ".", "--launcher=env"]).assert_exit(exit);
    }
}

#[test]
fn runs_real_jobs_and_ends_their_ranks() {
    let folder = folder();
    let launcher = format!("'{}/tools/mpi-run' {{ranks}}", harness::root().display());
    let run = |name, limit| {
        ga_rs(
            &folder,
            &[
                "conformance",
                name,
                "-n2",
                "--launcher",
                &launcher,
                "--time-limit",
                limit,
            ],
        )
    };
    script(&folder, "good", "echo >>ranks");
    assert!(
        run(".", "60")
            .assert_exit(0)
            .stdout
            .ends_with("1 passed, 0 failed, 0 skipped\n")
    );
    assert_eq!(fs::read_to_string(folder.join("ranks")).unwrap(), "\n\n");

    script(&folder, "hangs", "echo $$ >>pids; exec sleep 100");
    assert!(
        run("hangs", "5")
            .assert_exit(1)
            .stdout
            .contains("time limit of 5 s")
    );
    for pid in fs::read_to_string(folder.join("pids")).unwrap().lines() {
        let command = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        assert!(command.is_empty(), "rank {pid} was left running");
    }
}

#[test]
fn refuses_to_pass_without_testing() {
    let folder = folder();
    let run = |more: &[&str]| ga_rs(&folder, &[&["conformance", "."], more].concat());
    run(&[]).assert_refusal("no test program in .");
    script(&folder, "test_assert", "exit 1");
    run(&["absent"]).assert_refusal("cannot read absent");
    run(&["--launcher=false"]).assert_refusal("`false` cannot run");
    run(&["--launcher=no-such-launcher"]).assert_refusal("no-such-launcher");
    run(&["--launcher=env", "--junit=no/r.xml"]).assert_refusal("cannot write no/r.xml");
    run(&["--launcher=env", "--skip=test_assert"]).assert_refusal("nothing was checked");
}
