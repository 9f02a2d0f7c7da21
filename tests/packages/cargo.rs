//! What users get through Cargo. Both tests build from nothing.

use crate::support::Outside;
use harness::{Job, root};

#[test]
#[ignore = "builds everything again"]
fn the_library_crates_build_from_their_packages() {
    let outside = Outside::new();
    let crates = ["rma-window", "rma-engine", "armci-compat"];
    let script = format!(
        r#"cargo package --locked --allow-dirty --manifest-path "$1/Cargo.toml" --target-dir . -p {}"#,
        crates.join(" -p ")
    );
    outside.shell(&script, &[root()]);
    for name in crates {
        let package = outside
            .0
            .join(format!("package/{name}-{}", env!("CARGO_PKG_VERSION")));
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            assert!(package.join(file).is_file(), "{name} lacks {file}");
        }
        let manifest = std::fs::read_to_string(package.join("Cargo.toml")).unwrap();
        for key in [
            "description",
            "license",
            "rust-version",
            "keywords",
            "categories",
        ] {
            assert!(
                manifest.contains(&format!("\n{key} = ")),
                "{name} lacks {key}"
            );
        }
    }
}

#[test]
#[ignore = "builds everything again"]
fn the_command_installs_from_git() {
    let outside = Outside::new();
    let script = r#"cargo install --locked --git "file://$1" --rev "$(git -C "$1" rev-parse HEAD)" \
                    --root . --target-dir target ga-rs; rm -r target"#;
    outside.shell(script, &[root()]);
    let outcome = Job::ranks(2).run(outside.0.join("bin/ga-rs"), &["bench", "put_8B"]);
    outcome.assert_success().assert_printed(&["put_8B"]);
    outside.check_run(&outside.0.join("bin/ga-rs"));
}
