//! `ga-rs report`. `profile-v1.json` must never change, because every release has to open that
//! file.

use crate::support::{GA_RS, Ran, folder, ga_rs};
use harness::Job;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

pub const VERSION_1: &str = include_str!("profile-v1.json");
pub const MARKUP: &str =
    r#"</title></svg><script>document.write('<hr>')</script><img src="x">&amp;"#;

pub fn report(folder: &Path, profile: impl AsRef<[u8]>, options: &[&str]) -> Ran {
    fs::write(folder.join("run.json"), profile).unwrap();
    ga_rs(folder, &[&["report", "run.json"], options].concat())
}

pub fn page(folder: &Path) -> String {
    fs::read_to_string(folder.join("run.html")).unwrap()
}

/// A made-up profile. Each rank gets data from its neighbours and from 40 other ranks. All ranks
/// update a counter on rank 700. Rank 333 is slow.
pub fn large_profile(ranks: usize) -> String {
    let rank = |rank: usize| {
        let access = |operation, target, calls: usize, size: usize| {
            json!({"operation": operation, "target": target % ranks, "size_up_to": size,
                   "calls": calls, "bytes": calls * size, "seconds": calls as f64 * 1e-5})
        };
        let far = |step: usize| {
            access(
                "get",
                rank * 7 + step * step * 13,
                1 + step % 5,
                64 << (step % 12),
            )
        };
        let mut traffic: Vec<_> = (0..40).map(far).collect();
        traffic.extend([
            access("put", rank + 1, 900, 1 << 20),
            access("accumulate", rank + 32, 700, 1 << 16),
            access("rmw", 700, 5000, 8),
        ]);
        let waiting = if rank == 333 {
            2.0
        } else {
            30.0 + (rank % 17) as f64
        };
        let mut operations = traffic.clone();
        operations.push(json!({"operation": "barrier", "size_up_to": 0, "calls": 9, "bytes": 0, "seconds": waiting}));
        json!({"host": format!("node{}", rank / 32), "seconds": 100, "waiting_seconds": waiting,
               "peak_resident_bytes": 1 << 30, "peak_global_bytes": 1 << 29, "operations": operations, "traffic": traffic})
    };
    let ranks: Vec<_> = (0..ranks).map(rank).collect();
    json!({"format": "ga-rs-profile", "version": 1, "program": "large", "route": "served", "ranks": ranks}).to_string()
}

/// The sample, with [`MARKUP`] for the program, the route, a host and an operation.
pub fn profile_with_markup() -> String {
    let markup = json!(MARKUP).to_string();
    let names = ["\"sample\"", "\"served\"", "\"birch\"", "\"barrier\""];
    names.iter().fold(VERSION_1.into(), |text: String, name| {
        text.replace(name, &markup)
    })
}

#[test]
fn version_1_gives_its_findings_and_totals() {
    let folder = folder();
    let ran = report(&folder, VERSION_1, &["--json"]);
    let summary: Value = serde_json::from_str(&ran.assert_exit(0).stdout).unwrap();
    let facts = summary["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| &finding["fact"]);
    let expected = [
        "The ranks spend 40% of their time in ga-rs. The largest part is barrier, with 25% of their time.",
        "Rank 1 waits for 40% of its time, and rank 0 for only 5.0%.",
        "Rank 0 receives 92% of the accumulates, where an even share is 33%.",
        "Transfers of up to 256 bytes are 98% of all transfers, and take 10% of the time.",
        "Rank 0 holds 80% of the global memory, where an even share is 33%. Its peak is 400 MiB.",
        "Of the 61.8 MiB moved, 66% cross between hosts.",
    ];
    assert_eq!(facts.collect::<Vec<_>>(), expected);
    assert_eq!(summary["operations"]["accumulate"]["bytes"], 4_096_000);
    let page = page(&folder);
    let parts = [
        "3 ranks on 2 hosts for 10 s",
        "<td>1,200</td><td>60,000,000</td><td>900 ms</td>",
        "rank 2 on rank 0: 21.4 MiB",
        "rank 1: 4 s",
    ];
    for part in expected.iter().chain(&parts) {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn the_profile_of_a_real_job_is_read() {
    let folder = folder();
    let job = Job::over_ucx("AB").env("GA_RS_PROFILE", folder.join("run.json").display());
    job.run(
        GA_RS,
        &["bench", "acc_4096B", "busy_rmw", "--milliseconds=50"],
    )
    .assert_success();
    let ran = ga_rs(&folder, &["report", "run.json", "--json"]);
    let summary: Value = serde_json::from_str(&ran.assert_exit(0).stdout).unwrap();
    let accumulates = &summary["operations"]["accumulate"];
    let rmw = &summary["operations"]["rmw"];
    assert_eq!(
        accumulates["bytes"],
        accumulates["calls"].as_u64().unwrap() * 4096
    );
    // A `busy_` row of the benchmark takes one sample, and one more for each 25 ms. So 50 ms give
    // three calls.
    assert_eq!(rmw["calls"], 3);
    assert!(ran.stdout.contains("100% cross between hosts"), "{ran:?}");
    assert!(page(&folder).contains("2 ranks on 2 hosts"));
}

#[test]
fn unknown_fields_and_a_windows_editor_change_nothing() {
    let folder = folder();
    report(&folder, VERSION_1, &[]).assert_exit(0);
    let clean = page(&folder);
    let edited = VERSION_1
        .replace('{', r#"{"later":[{"x":1}],"#)
        .replace('\n', "\r\n");
    report(&folder, format!("\u{feff}{edited}"), &[]).assert_exit(0);
    assert_eq!(page(&folder), clean);
}

#[test]
fn names_stay_text() {
    let folder = folder();
    report(&folder, profile_with_markup(), &[]).assert_exit(0);
    let page = page(&folder);
    assert!(!page.contains("<script") && !page.contains("<img"));
    assert_eq!(page.matches("&lt;script&gt;").count(), 6);
}

#[test]
fn one_rank_in_1024_is_found_and_the_page_stays_small() {
    let folder = folder();
    let ran = report(&folder, large_profile(1024), &[]);
    let findings = &ran.assert_exit(0).stdout;
    assert!(
        findings.contains("and rank 333 for only 2.0%"),
        "{findings}"
    );
    assert!(
        findings.contains("Rank 700 receives 100% of the read-modify-writes"),
        "{findings}"
    );
    let page = page(&folder);
    assert!(page.contains("ranks 328-335: 2 s to 42 s") && page.len() < 2 << 20);
}

#[test]
fn a_run_that_did_nothing_has_a_page() {
    let folder = folder();
    let idle = r#"{"format":"ga-rs-profile","version":1,"program":"","route":"shared","ranks":[{"host":"","seconds":0,
        "peak_resident_bytes":0,"peak_global_bytes":0,"waiting_seconds":0,"operations":[],"traffic":[]}]}"#;
    assert!(
        report(&folder, idle, &[])
            .assert_exit(0)
            .stdout
            .contains("made no call")
    );
    assert!(!page(&folder).contains("NaN"));
}

#[test]
fn a_bad_file_is_refused_and_nothing_is_lost() {
    let folder = folder();
    fs::write(folder.join("run.html"), "earlier").unwrap();
    let with = |old, new| VERSION_1.replacen(old, new, 1);
    for (profile, cause) in [
        (String::new(), "run.json: the file is empty"),
        (VERSION_1[..500].into(), "cut short"),
        ("<!DOCTYPE html>".into(), "not a ga-rs profile"),
        (r#"{"rows":[]}"#.into(), "not a ga-rs profile"),
        (
            r#"{"ranks":7,"format":"ga-rs-profile","version":2}"#.into(),
            "version 2, and this ga-rs reads up to version 1",
        ),
        (with("\"version\":1,", ""), "no version"),
        (with("\"ranks\":", "\"ranks\":[],\"other\":"), "no ranks"),
        (
            with("\"host\"", "\"hots\""),
            "missing field `host` at line 6",
        ),
        (
            with("\"calls\":80", "\"calls\":-80"),
            "`-80`, expected u64 at line 4",
        ),
        (
            with("\"target\":2", "\"target\":3"),
            "rank 0 has traffic to rank 3",
        ),
        (
            with("\"seconds\":0.4", "\"seconds\":-0.4"),
            "rank 1 has a time of -0.4",
        ),
        (with("65536", "65537"), "not a power of two"),
    ] {
        report(&folder, profile, &[]).assert_refusal(cause);
    }
    report(&folder, b"\xff\xfe{\0", &[]).assert_refusal("UTF-8");
    ga_rs(&folder, &["report", "absent.json"]).assert_refusal("absent.json: cannot read");
    report(&folder, VERSION_1, &["-o", "no/run.html"]).assert_refusal("cannot write no/run.html");
    report(&folder, VERSION_1, &["-o", "./run.json"]).assert_refusal("would replace the profile");
    assert_eq!(
        fs::read_to_string(folder.join("run.json")).unwrap(),
        VERSION_1
    );
    assert_eq!(page(&folder), "earlier");
}
