//! What the name of a symbol says about its place in ComEx or ARMCI-MPI.

#![forbid(unsafe_code)]

use super::image::Symbol;

/// A binary interface of ARMCI, by the name of the runtime that defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    ArmciMpi,
    Comex,
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

impl Interface {
    pub const ALL: [Interface; 2] = [Interface::ArmciMpi, Interface::Comex];

    pub fn name(self) -> &'static str {
        match self {
            Interface::ArmciMpi => "ARMCI-MPI",
            Interface::Comex => "ComEx",
        }
    }

    /// Our library that a program for this interface is relinked to.
    pub fn archive(self) -> &'static str {
        match self {
            Interface::ArmciMpi => "libarmci.a",
            Interface::Comex => "libarmci-comex.a",
        }
    }

    /// String constants of the runtime. A file that holds the runtime has at least one of them, even
    /// if the file is stripped.
    pub fn texts(self) -> &'static [&'static str] {
        match self {
            Interface::ArmciMpi => &["ARMCI_STRIDED_METHOD"],
            Interface::Comex => &["comex_group", "comex_init"],
        }
    }

    /// A prefix of symbols' names that only this runtime uses.
    pub fn prefix(self) -> &'static str {
        match self {
            Interface::ArmciMpi => "ARMCII_",
            Interface::Comex => "comex_",
        }
    }

    /// Whether `symbol` is a function or a variable of the runtime that is no part of ARMCI's interface.
    pub fn is_internal(self, symbol: &Symbol) -> bool {
        self.is_internal_name(symbol.name)
            || (!symbol.is_function && symbol.name.starts_with("ARMCI_"))
    }

    /// As [`is_internal`](Self::is_internal), where only the name is known.
    pub fn is_internal_name(self, name: &str) -> bool {
        let others: &[&str] = match self {
            Interface::ArmciMpi => &["gmr_", "ctree_", "ARMCI_GROUP_"],
            Interface::Comex => &[
                "_comex_",
                "COMEX_",
                "reg_cache_",
                "reg_win_",
                "_my_node_id",
                "_number_of_procs_per_node",
                "ARMCI_COMM_WORLD",
                "ARMCI_Default_Proc_Group",
                "ARMCI_Node_group",
            ],
        };
        name.starts_with(self.prefix()) || starts_with_any(name, others)
    }
}

/// Whether `symbol` is a function of ARMCI that programs can call.
pub fn is_entry_point(symbol: &Symbol) -> bool {
    let prefixes = ["ARMCI_", "ARMCIX_", "PARMCI_", "armci_", "parmci_"];
    // Global Arrays' TCGMSG layer is a user of ARMCI, in spite of its names.
    symbol.is_function
        && !symbol.is_local
        && starts_with_any(symbol.name, &prefixes)
        && !symbol.name.starts_with("armci_tcgmsg_")
}

/// Whether `symbol` is an entry point that was made private, as link-time optimisation does. The
/// compiler may then have changed how it is called. Names with a dot are parts and copies of functions.
pub fn is_private_entry_point(symbol: &Symbol) -> bool {
    symbol.is_function
        && symbol.is_local
        && starts_with_any(symbol.name, &["ARMCI_", "PARMCI_"])
        && !symbol.name.contains('.')
}

/// The name without the `P` of the profiling interface. `PARMCI_Put` and `ARMCI_Put` may be two names
/// of one function.
pub fn without_profiling_prefix(name: &str) -> &str {
    name.strip_prefix(['P', 'p']).unwrap_or(name)
}

/// Whether a shared library of this name holds a runtime and nothing else.
pub fn is_runtime_library(file_name: &str) -> bool {
    starts_with_any(file_name, &["libarmci", "libcomex"])
}

/// Whether `source`, which a symbol table gives as a source file's name, stands for code that GCC or
/// Clang generated at link time. GNU ld leaves the name of such code empty.
pub fn is_from_link_time(source: &str) -> bool {
    ["", "<artificial>", "ld-temp.o"].contains(&source) || source.contains(".ltrans")
}
