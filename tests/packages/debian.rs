//! `make deb`.

use crate::support::{Outside, make};
use harness::{Job, Mpi, run_tool, skip};
use std::path::Path;
use std::process::Command;

/// Removes the package even if the test fails.
struct Installed(String);

impl Drop for Installed {
    fn drop(&mut self) {
        Command::new("dpkg")
            .args(["--purge", &self.0])
            .output()
            .ok();
    }
}

#[test]
#[ignore = "builds a package, and installs it for a moment"]
fn the_package_installs_beside_debians_armci() {
    let family = Mpi::current().debian_suffix();
    let package = format!("ga-rs-{family}");
    let compiler = format!("mpicc.{family}");
    let outside = Outside::new();
    if !std::env::var("MPICC").is_ok_and(|mpicc| mpicc.ends_with(&compiler)) {
        return skip("MPICC is not one of Debian's");
    }
    let deb = run_tool(&mut make("deb"));
    let deb = Path::new(deb.trim());
    let depends = outside.shell(r#"dpkg-deb -f "$1" Depends"#, &[deb]);
    assert!(
        depends.starts_with(&format!("lib{family}-dev, libc6")),
        "{depends}"
    );
    let command = format!("/usr/bin/ga-rs.{family}");
    if outside.shell("id -u", &[]) != "0\n" || Path::new(&command).exists() {
        return skip("installing needs root, and a machine without the package");
    }

    let installed = Installed(package.clone());
    outside.shell(r#"dpkg -i "$1""#, &[deb]);
    outside.check_pkg_config(Path::new(""), &package);
    let prefix = outside.shell(&format!("pkg-config --variable=prefix {package}"), &[]);
    outside.check_cmake(Path::new(prefix.trim()));
    Job::ranks(2)
        .run(&command, &["bench", "rmw"])
        .assert_success()
        .assert_printed(&["rmw"]);
    outside.check_run(Path::new(&command));
    drop(installed);
    assert!(!Path::new(prefix.trim()).exists() && !Path::new(&command).exists());
    assert_eq!(
        outside.shell(
            "dpkg --verify libarmci-mpi-dev | sed '\\,/usr/share/doc,d'",
            &[]
        ),
        ""
    );
}
