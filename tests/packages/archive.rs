//! `make dist`, and what `make` does for a user who is not root.

use crate::support::{Outside, make};
use harness::{root, run_tool};
use std::path::Path;

#[test]
#[ignore = "builds everything again"]
fn the_archive_installs_with_no_crate_cache_and_no_libclang() {
    let outside = Outside::new();
    let archive = run_tool(&mut make("dist"));
    let script = r#"tar -xzf "$1"; unset MAKEFLAGS DESTDIR SHARED ARMCI_TEST_ARCHIVE
        export CARGO_HOME=$PWD/empty CARGO_NET_OFFLINE=true LIBCLANG_PATH=$PWD/empty
        make -sC ga-rs-* install APT=0 PREFIX="$PWD/prefix""#;
    outside.shell(script, &[Path::new(archive.trim_end())]);
    outside.check_pkg_config(&outside.0.join("prefix/lib/pkgconfig"), "armci");
}

#[test]
fn missing_packages_are_listed_when_apt_is_not_wanted() {
    let outside = Outside::new();
    let script = r#"for name in apt-get sudo; do printf '#!/bin/sh\necho called\n' >$name; chmod +x $name; done
        PATH=$PWD:$PATH APT=0 "$1/tools/need-packages" bash no-such-package 2>&1"#;
    let printed = outside.shell(script, &[root()]);
    assert!(
        printed.ends_with(" no-such-package\n") && !printed.contains("called"),
        "{printed}"
    );
}
