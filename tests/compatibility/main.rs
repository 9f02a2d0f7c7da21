//! Programs and files of release 0.1.0, which every later release must still run and read.
//!
//! Nothing here changes to suit the libraries. `include/` holds that release's headers, and `files/`
//! what it wrote: the profile of `program.c` on two hosts, and the arrays that `files.rs` describes.

mod arrays;
mod engine;
mod files;
mod windows;

use harness::{Job, compile, root, run_tool, scratch};
use std::process::Command;

#[test]
fn c_program_runs_with_the_released_headers_and_settings() {
    let prefix = scratch().join("armci-compatibility");
    run_tool(Command::new(root().join("tools/install-armci")).arg(&prefix));
    let library = format!("-L{}/lib", prefix.display());
    let source = [
        "tests/compatibility/program.c",
        "-Itests/compatibility/include",
    ];
    let program = compile("released", [source, [&library, "-larmci"]].concat());
    let tools = Job::ranks(3)
        .env("GA_RS_CHECK", 1)
        .env("GA_RS_WATCHDOG", 60);
    let served = Job::over_mpi("AAB").env("GA_RS_ROUTE", "served");
    let rma = Job::hosts("AB")
        .with_tcp_windows()
        .env("GA_RS_ROUTE", "rma");
    for (job, route) in [
        (tools.env("GA_RS_DOMAINS", "rank"), "shared"),
        (served.env("GA_RS_BULK", "messages"), "served"),
        (rma, "rma"),
    ] {
        let outcome = job.run(&program, &[]);
        outcome.assert_success();
        outcome.assert_printed(&[&format!("right, by the {route} route")]);
    }
}
