//! Compares our headers and archive with those of Debian's `libarmci-mpi-dev`.

use crate::programs::{PREFIX, debian_archive};
use harness::{compile, mpicc, run_tool, scratch};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::process::Command;

fn our_headers() -> String {
    format!("-I{}/include", PREFIX.display())
}

/// The functions that an archive defines under ARMCI's prefixes, and whether each is weak.
fn functions(archive: impl AsRef<OsStr>) -> BTreeMap<String, bool> {
    let options = ["--extern-only", "--defined-only", "--portability"];
    let listing = run_tool(Command::new("nm").args(options).arg(archive));
    let prefixes = ["ARMCI_", "ARMCIX_", "PARMCI_", "armci_", "parmci_"];
    let function = |line: &str| {
        let (name, rest) = line.split_once(' ')?;
        let wanted = prefixes.iter().any(|prefix| name.starts_with(prefix));
        (wanted && rest.starts_with(['T', 'W'])).then(|| (name.into(), rest.starts_with('W')))
    };
    listing.lines().filter_map(function).collect()
}

#[test]
fn archive_has_every_function_of_debians() {
    let Some(debian) = debian_archive("armci") else {
        return;
    };
    let theirs = functions(debian);
    let ours = functions(PREFIX.join("lib/libarmci.a"));
    assert!(theirs.len() > 150, "nm found only {theirs:?}");
    for (name, weak) in theirs {
        assert!(ours.contains_key(&name), "{name} is missing");
        assert!(ours[&name] || !weak, "{name} is not weak");
    }
}

#[test]
fn sizes_offsets_and_constants_equal_debians() {
    if debian_archive("armci").is_none() {
        return;
    }
    let source = "tests/armci/layout.c";
    let theirs = compile("layout-debian", [source]);
    let ours = compile("layout", [source, &our_headers()]);
    let theirs = run_tool(&mut Command::new(theirs));
    let ours = run_tool(&mut Command::new(ours));
    assert!(ours.contains("sizeof(armci_hdl_t) = 8\n"), "{ours}");
    assert_eq!(ours, theirs);
}

/// Assigns each of our functions to a pointer of the type that Debian declares, and links.
#[test]
fn prototypes_match_debians() {
    if debian_archive("armci").is_none() {
        return;
    }
    let expand = ["-E", "-P", "-include", "armcix.h", "-xc", "/dev/null"];
    let declarations = run_tool(mpicc().args(expand));
    let mut checks = String::from("#include <armcix.h>\nint main(void) { return 0; }\n");
    for declaration in declarations.split(';') {
        let Some((head, parameters)) = declaration.split_once('(') else {
            continue;
        };
        let name = head.trim().rsplit([' ', '*', '\n']).next().unwrap();
        if name.to_lowercase().contains("armci") {
            let result = head.trim().strip_suffix(name).unwrap();
            checks += &format!("{result} (*check_{name})({parameters} = {name};\n");
        }
    }
    assert!(checks.matches("(*check_").count() > 190, "{checks}");
    let source = scratch().join("prototypes.c");
    fs::write(&source, checks).unwrap();
    let source = vec![source.display().to_string()];
    compile("prototypes", [source, crate::programs::ours()].concat());
}

#[test]
fn each_header_compiles_alone_as_c_and_cpp() {
    let uses = [
        (
            "armci.h",
            "ARMCI_Init_mpi_comm(MPI_COMM_WORLD) + armci_msg_me()",
        ),
        ("message.h", "armci_msg_me() + SCOPE_ALL"),
        ("armcix.h", "*ARMCIX_Route(0)"),
    ];
    for (header, expression) in uses {
        let source = scratch().join(format!("alone-{header}.c"));
        let text = format!("#include <{header}>\nint main(void) {{ return {expression}; }}\n");
        fs::write(&source, text).unwrap();
        for language in [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]] {
            // Linking shows that C++ sees the functions with C linkage.
            let no_bindings = ["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX", "-pedantic"];
            let mut arguments = crate::programs::ours();
            let first = [&language[..], &no_bindings, &[source.to_str().unwrap()]].concat();
            arguments.splice(0..0, first.into_iter().map(String::from));
            compile("header-alone", arguments);
        }
    }
}
