//! `ga-rs bench`. Its figures are not judged here.

use crate::support::{GA_RS, folder, ga_rs, json_in};
use harness::Job;

#[test]
fn every_row_runs_on_one_host() {
    let outcome = Job::ranks(2).run(GA_RS, &["bench", "--milliseconds=1"]);
    outcome.assert_success().assert_printed(&[
        "by the shared route",
        "[1/",
        "\nput_8B ",
        "\nbusy_rmw ",
    ]);
}

#[test]
fn chosen_rows_run_between_hosts() {
    let outcome = Job::over_ucx("AB").run(
        GA_RS,
        &["bench", "RMW", "get_4096", "--milliseconds=1", "--json"],
    );
    let results = json_in(outcome.assert_success());
    assert_eq!(results["route"], "served");
    assert_ne!(results["hosts"][0], results["hosts"][1]);
    let [get, rmw] = &results["rows"].as_array().unwrap()[..] else {
        panic!("{results}")
    };
    assert!(
        get["name"] == "get_4096B" && get["bytes"] == 4096 && rmw["name"] == "rmw",
        "{results}"
    );
    assert!(rmw["microseconds"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_wrong_request_is_refused() {
    ga_rs(&folder(), &["bench"]).assert_refusal("bench needs 2 ranks, not 1");
    Job::ranks(2)
        .run(GA_RS, &["bench", "pot"])
        .assert_failure(&["no row begins with \"pot\"", "put_8B"]);
}
