//! `make install` and `make uninstall`.

use crate::support::{Outside, make};
use harness::{Mpi, run_tool};
use std::collections::BTreeSet;
use std::fs;

#[test]
fn the_archive_links_through_pkg_config_and_uninstalls() {
    let outside = Outside::new();
    let prefix = outside.0.join("Bob's R&D #1");
    run_tool(make("install").env("PREFIX", &prefix));
    outside.check_pkg_config(&prefix.join("lib/pkgconfig"), "armci");
    outside.check_run(&prefix.join("bin/ga-rs"));

    fs::write(prefix.join("lib/libother.a"), "").unwrap();
    run_tool(make("uninstall").env("PREFIX", &prefix));
    let left = outside.shell(r#"find "$1" ! -type d -printf %P"#, &[&prefix]);
    assert_eq!(left, "lib/libother.a");
}

#[test]
fn a_staged_shared_library_exports_the_api_and_links_through_cmake() {
    let outside = Outside::new();
    let stage = outside.0.join("the stage");
    let settings = ["PREFIX=/opt/ga-rs", "SHARED=1"];
    run_tool(make("install").args(settings).env("DESTDIR", &stage));
    let prefix = stage.join("opt/ga-rs");
    let description = fs::read_to_string(prefix.join("lib/pkgconfig/armci.pc")).unwrap();
    assert!(
        description.starts_with("prefix=/opt/ga-rs\n"),
        "{description}"
    );

    let program = outside.check_cmake(&prefix);
    let needs = outside.shell(r#"readelf -d "$1""#, &[&program]);
    assert!(needs.contains("Shared library: [libarmci.so.0]"), "{needs}");

    let names = |script| -> BTreeSet<String> {
        outside
            .shell(script, &[&prefix])
            .lines()
            .map(String::from)
            .collect()
    };
    // The compiler lists the declarations, so the test does not depend on the installer's way of
    // finding them.
    let mut declared = names(
        r#"${MPICC:-mpicc} -fsyntax-only -aux-info list -xc "$1/include/armcix.h"
           grep -F "$1/include" list | grep -oP 'extern [^(]*?\K\w+(?= \()'"#,
    );
    assert!(declared.contains("ARMCI_Put"));
    declared.extend(["MPI_Init", "PMPI_Init"].map(String::from));
    if Mpi::current() == Mpi::Mpich {
        declared.insert("MPI_Finalize".into());
    }
    assert_eq!(
        names(r#"nm -Dj --defined-only "$1/lib/libarmci.so""#),
        declared
    );
    assert_eq!(
        names(r#"nm -gj --defined-only "$1/lib/libarmci.a" | grep -v -e ':$' -e '^$'"#),
        declared
    );

    run_tool(make("uninstall").args(settings).env("DESTDIR", &stage));
    assert_eq!(outside.shell(r#"find "$1" ! -type d"#, &[&stage]), "");
}

#[test]
fn another_armci_is_neither_replaced_nor_removed() {
    let outside = Outside::new();
    outside.shell("mkdir include; echo theirs >include/armci.h", &[]);
    for target in ["install", "uninstall"] {
        let output = make(target).env("PREFIX", &outside.0).output().unwrap();
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains("belongs to other software"));
        assert_eq!(outside.shell("cat include/*", &[]), "theirs\n");
    }
}
