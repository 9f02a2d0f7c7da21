//! The few calls of `bindgen` that the build script of `mpi-sys` makes, without libclang.
//!
//! The C compiler preprocesses `mpi.h`, and this crate translates its declarations to the names and
//! types that `bindgen` gives them. Only builds of this workspace use it: a crate that depends on
//! `ga-core` gets the real `bindgen`.

mod constants;
mod declarations;
mod types;

use std::error::Error;
use std::path::Path;
use std::{fs, io};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// What to translate.
#[derive(Default)]
pub struct Builder {
    compiler: cc::Build,
    /// The typedefs that become distinct types, such as `MPI_Comm`.
    handles: Vec<String>,
}

/// An empty request.
pub fn builder() -> Builder {
    Builder::default()
}

impl Builder {
    /// Adds a flag of the C compiler.
    pub fn clang_arg(self, flag: String) -> Self {
        self.clang_args([flag])
    }

    /// Adds flags of the C compiler.
    pub fn clang_args(mut self, flags: impl IntoIterator<Item = String>) -> Self {
        self.compiler.flags(flags);
        self
    }

    /// Names the header.
    pub fn header(mut self, path: &str) -> Self {
        self.compiler.file(path);
        self
    }

    /// Makes distinct types of the typedefs that match a pattern of the form `PREFIX(A|B)`.
    pub fn new_type_alias(mut self, pattern: &str) -> Self {
        let mut parts = pattern.trim_end_matches(')').split(['(', '|']);
        let prefix = parts.next().unwrap_or_default();
        self.handles
            .extend(parts.map(|name| prefix.to_owned() + name));
        self
    }

    /// Does nothing, since every struct derives `PartialEq` anyway.
    pub fn derive_partialeq(self, _: bool) -> Self {
        self
    }

    /// Does nothing, since MPI needs none of the compiler's own definitions.
    pub fn emit_builtins(self) -> Self {
        self
    }

    /// Runs the preprocessor, and translates what it prints.
    pub fn generate(mut self) -> Result<Bindings> {
        // -dD keeps the definitions of macros in the output. Attributes are defined away, which is
        // safe because none in MPI's headers changes a layout.
        self.compiler
            .flags(["-dD", "-std=gnu11", "-D__attribute__(x)=", "-w"]);
        let text = self.compiler.cargo_metadata(false).try_expand()?;
        translate(&String::from_utf8_lossy(&text), &self.handles).map(Bindings)
    }
}

/// Rust source.
pub struct Bindings(String);

impl Bindings {
    /// Saves the source.
    pub fn write_to_file(&self, path: impl AsRef<Path>) -> io::Result<()> {
        fs::write(path, &self.0)
    }
}

/// Translates the parts of preprocessed C that come from files with `mpi` in their names.
fn translate(preprocessed: &str, handles: &[String]) -> Result<String> {
    // The parser must know which names are types. So the source starts with a stand-in for each
    // typedef of the C library, and those declarations are skipped afterwards.
    let mut source: String = types::STANDARD
        .map(|(name, _)| format!("typedef int {name};\n"))
        .concat();
    let mut output = declarations::Output::new(handles);
    let mut in_mpi_header = false;
    for line in preprocessed.lines() {
        if line.starts_with("# ") {
            in_mpi_header = names_mpi_header(line);
        } else if !in_mpi_header {
            continue;
        } else if !line.trim_start().starts_with('#') {
            source += line;
            source += "\n";
        } else if let Some(definition) = line.strip_prefix("#define ")
            && let Some((name, body)) = definition.split_once(' ')
        {
            output.add_macro(name, body);
        }
    }
    let lang_c::ast::TranslationUnit(items) = parse(source)?;
    for item in &items[types::STANDARD.len()..] {
        output.add(&item.node)?;
    }
    Ok(output.finish())
}

/// Takes a line such as `# 1 "/usr/include/mpi.h"`, by which the preprocessor says which file follows.
fn names_mpi_header(line_marker: &str) -> bool {
    let path = line_marker.split('"').nth(1).unwrap_or_default();
    let file_name = path.rsplit('/').next().unwrap_or_default();
    file_name.contains("mpi")
}

fn parse(source: String) -> Result<lang_c::ast::TranslationUnit> {
    let config = lang_c::driver::Config::with_gcc();
    let parsed = lang_c::driver::parse_preprocessed(&config, source);
    Ok(parsed.map_err(|error| format!("mpi.h: {error}"))?.unit)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kind_of_declaration_is_translated_as_bindgen_does() {
        let header = r#"# 1 "/usr/include/stdio.h"
#define EOF (-1)
this is not read
# 1 "/opt/include/mpi.h"
#define MPI_ANY_TAG (-1)
#define MPI_MODE (1 << 4 | 0x2)
#define MPI_COMM_WORLD ((MPI_Comm)0x44000000)
            typedef struct comm *MPI_Comm;
            typedef struct MPI_Status { int source, pad[2]; size_t count; } MPI_Status;
            typedef enum Level { LOW = MPI_MODE, HIGH } Level;
            typedef void (MPI_User_function)(void *, ...);
            extern MPI_Status *const IGNORE;
            unsigned long long f(const char *type, int ranges[][3], MPI_User_function *, char ***);
            double g();"#;
        let rust = super::translate(header, &["MPI_Comm".into()]).unwrap();
        let rust = rust.replace("::std::os::raw::", "");
        for wanted in [
            "pub const MPI_ANY_TAG: i32 = -1;",
            "pub const MPI_MODE: u32 = 18;",
            "pub struct MPI_Comm(pub *mut comm);",
            "pub struct comm { _unused: [u8; 0] }",
            "pub struct MPI_Status { pub source: c_int, pub pad: [c_int; 2], pub count: usize }",
            "pub const Level_HIGH: Level = 19;",
            "pub type MPI_User_function = Option<unsafe extern \"C\" fn(_: *mut c_void, ...) -> ()>;",
            "pub static IGNORE: *mut MPI_Status;",
            "pub fn f(_: *const c_char, _: *mut [c_int; 3], _: MPI_User_function, \
             _: *mut *mut *mut c_char) -> c_ulonglong;",
            "pub fn g() -> f64;",
        ] {
            assert!(rust.contains(wanted), "no {wanted} in\n{rust}");
        }
        assert!(!rust.contains("EOF") && !rust.contains("MPI_COMM_WORLD"));
    }
}
