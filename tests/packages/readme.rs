//! The README's first program, built as a user would build it.

use harness::{Job, root, run_tool, scratch};
use std::fs;
use std::path::Path;
use std::process::Command;

/// Makes a Git repository of the checkout's current files. The same files always give the same
/// commit, so Cargo does not rebuild them.
fn snapshot(repository: &Path) {
    fs::remove_dir_all(repository).ok();
    run_tool(
        Command::new("git")
            .args(["init", "-q", "--bare"])
            .arg(repository),
    );
    for arguments in ["add --all", "commit --quiet --message=Snapshot"] {
        let mut git = Command::new("git");
        git.current_dir(root())
            .env("GIT_DIR", repository)
            .env("GIT_WORK_TREE", root());
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "test");
            git.env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
            git.env(format!("GIT_{role}_DATE"), "2020-01-01T00:00:00Z");
        }
        run_tool(
            git.args(["-c", "commit.gpgsign=false"])
                .args(arguments.split(' ')),
        );
    }
}

#[test]
fn the_first_program_builds_in_a_new_crate_and_runs() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    let program = readme
        .split("```rust\n")
        .nth(1)
        .and_then(|rest| rest.split("```").next());
    let repository = scratch().join("ga-rs.git");
    let package = scratch().join("first-program");
    snapshot(&repository);
    fs::create_dir_all(package.join("src")).unwrap();
    fs::write(package.join("src/main.rs"), program.expect("a Rust block")).unwrap();
    let url = format!("file://{}", repository.display());
    let manifest = format!(
        "package = {{ name = 'first-program', edition = '2024' }}\n\
         dependencies.ga-core.git = {url:?}\n\
         [workspace]\n"
    );
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    // Uses the same dependency versions and build folder as this test itself, so that little is
    // compiled again.
    fs::copy(root().join("Cargo.lock"), package.join("Cargo.lock")).unwrap();
    let target = scratch().ancestors().nth(3).unwrap().to_owned();
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(&package)
        .args(["build", "--config=profile.dev.debug=false", "--target-dir"])
        .arg(&target);
    run_tool(&mut cargo);

    let binary = target.join("debug/first-program");
    let alone = run_tool(Command::new("timeout").arg("60").arg(&binary));
    assert!(alone.contains(" on 1 ranks"), "{alone}");
    for job in [Job::ranks(3), Job::over_ucx("AB")] {
        let expected = alone.replace(" on 1 ranks", &format!(" on {} ranks", job.size()));
        job.run(&binary, &[])
            .assert_success()
            .assert_printed(&[&expected]);
    }
}
