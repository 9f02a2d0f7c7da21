//! The build script of the `ga-rs` command.
//!
//! It writes the C headers into `OUT_DIR`, and compiles the C code of `ga-rs bench` against them.
//! It also sets the linker's flags for the libraries of `ga-rs run`, and records which MPI was used.
//!
//! `tests/headers.rs` checks that the committed headers in `include/` equal the generated headers.

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};
use std::path::Path;
use std::{env, fs};

struct Header {
    name: &'static str,
    /// The module of `armci-compat/src` whose functions the header declares.
    source: &'static str,
    /// Types that no function mentions, which cbindgen would otherwise leave out.
    types: &'static [&'static str],
    /// The text that comes before the declarations.
    before: &'static str,
    /// The text that comes after the declarations.
    after: &'static str,
}

const HEADERS: [Header; 3] = [
    Header {
        name: "armci",
        source: "armci/mod.rs",
        types: &["ARMCI_Acc_e", "ARMCI_Rmw_e", "armci_domain_e"],
        before: "#include <mpi.h>\n\n\
                 /* The interface is that of ARMCI-MPI, and the library is ga-rs. */\n\
                 #define ARMCI_MPI 3\n#define ARMCI_GA_RS 1",
        after: "#include \"message.h\"",
    },
    Header {
        name: "message",
        source: "message/mod.rs",
        types: &["armci_scope_e", "armci_type_e"],
        before: "#include \"armci.h\"",
        after: "",
    },
    Header {
        name: "armcix",
        source: "armcix.rs",
        types: &[],
        before: "#include \"armci.h\"",
        after: "",
    },
];

fn generate(header: &Header) -> String {
    let mut config = Config {
        language: Language::C,
        style: Style::Both,
        cpp_compat: true,
        no_includes: true,
        // `with_weak_names` needs each declaration on one line.
        line_length: usize::MAX / 2,
        documentation_style: DocumentationStyle::C,
        header: Some("/* Part of ga-rs (MIT OR Apache-2.0). Written by cbindgen: run `make headers` to update it. */".into()),
        include_guard: Some(format!("GA_RS_{}_H", header.name.to_uppercase())),
        after_includes: Some(format!("\n{}", header.before)),
        trailer: Some(header.after.into()),
        ..Config::default()
    };
    config.export.include = header.types.iter().map(|&name| name.into()).collect();
    // The other headers get this type by including `armci.h`.
    if header.name != "armci" {
        config.export.exclude = vec!["ARMCI_Group".into()];
    }
    let builder = Builder::new()
        .with_config(config)
        .with_src(Path::new("armci-compat/src").join(header.source))
        .with_src("armci-compat/src/interface/armci_mpi.rs");
    let mut text = Vec::new();
    builder
        .generate()
        .expect("cbindgen reads the source")
        .write(&mut text);
    String::from_utf8(text).expect("cbindgen writes UTF-8")
}

/// Precedes the declaration of each `PARMCI_` or `parmci_` function with a declaration of its weak
/// alias, whose name lacks the `P`. The aliases are defined in assembly, which cbindgen cannot see.
fn with_weak_names(header: &str) -> String {
    let mut text = String::new();
    for line in header.trim_end().lines() {
        let weak = line
            .replace("PARMCI_", "ARMCI_")
            .replace("parmci_", "armci_");
        if weak != line && line.ends_with(");") {
            text += &(weak + "\n");
        }
        text += &format!("{line}\n");
    }
    text
}

fn compile_bench(headers: &Path) {
    println!("cargo::rerun-if-changed=benchmarks/c");
    println!("cargo::rerun-if-changed=src/bench/rows.c");
    let mpi = build_probe_mpi::probe().unwrap_or_else(|why| panic!("found no MPI: {why:#?}"));
    // Record MPI's folders in the command, as mpicc does, so that it finds an MPI that is not the system's.
    for folder in &mpi.lib_paths {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", folder.display());
    }
    cc::Build::new()
        .includes([headers, Path::new("benchmarks/c")])
        .includes(&mpi.include_paths)
        .files(["src/bench/rows.c", "benchmarks/c/timing.c"])
        .opt_level(2)
        .compile("ga_rs_bench");
}

/// Cargo installs only binaries. So the two libraries that `ga-rs run` preloads are declared as
/// binaries, and these flags have each of them linked as a shared library.
fn link_preloaded_libraries() {
    println!("cargo::rerun-if-changed=src/preload/exports.map");
    let root = env::var("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR");
    let exports = format!("--version-script={root}/src/preload/exports.map");
    // `--undefined` keeps the weak aliases. They are in assembly, so rustc does not know to keep them.
    let arguments = [
        "-shared",
        "-Wl,-Bsymbolic,-z,defs,--undefined=ARMCI_Init",
        "-Xlinker",
        &exports,
    ];
    for library in ["ga-rs-preload-armci-mpi", "ga-rs-preload-comex"] {
        for argument in arguments {
            println!("cargo::rustc-link-arg-bin={library}={argument}");
        }
    }
}

fn main() {
    link_preloaded_libraries();
    println!("cargo::rerun-if-changed=armci-compat/src");
    println!("cargo::rerun-if-env-changed=MPICC");
    println!(
        "cargo::rustc-env=BUILT_WITH_MPICC={}",
        env::var("MPICC").unwrap_or("mpicc".into())
    );
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    for header in &HEADERS {
        let path = Path::new(&out).join(format!("{}.h", header.name));
        fs::write(path, with_weak_names(&generate(header))).expect("OUT_DIR is writable");
    }
    compile_bench(Path::new(&out));
}
