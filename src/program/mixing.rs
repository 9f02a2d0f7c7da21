//! Finds code that would still reach a program's own runtime after the runtime's entry points have been
//! redirected to ga-rs. Such a program would mix two runtimes.
//!
//! The runtime's code consists of its entry points, its internal functions, and all the functions that
//! they lead to. No other function may refer to the runtime's internal functions or variables. A program
//! breaks this rule if it calls ComEx itself, or if the compiler has inlined parts of ARMCI into it.

#![forbid(unsafe_code)]

use super::image::{Code, Image, Symbol};
use super::instructions::Machine;
use super::names::{Interface, is_entry_point, is_from_link_time};
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub enum Mixing {
    /// The function `user` is no part of the runtime, and refers to `used`, which is.
    Use {
        user: &'static str,
        used: &'static str,
    },
    /// A private symbol of the runtime is from no single source file, as after link-time optimisation.
    /// The callers of ARMCI may then rely on details of ARMCI's code, such as the registers that it
    /// leaves unchanged.
    CompiledTogether { private: &'static str },
}

/// The code of one file, and the file's functions and variables by their addresses.
pub struct AddressMap {
    machine: Machine,
    /// In ascending order.
    symbols: Vec<Symbol>,
    code: Vec<Code>,
    /// Position-independent code may reach its own file's symbols through cells of the global offset table,
    /// and through the stubs that jump by those cells. This gives the symbol's address for each cell and stub.
    indirect: HashMap<u64, u64>,
}

fn holds_stubs(section: &str) -> bool {
    section.starts_with(".plt")
}

impl AddressMap {
    pub fn of(image: &Image, machine: Machine) -> AddressMap {
        let mut symbols = image.symbols.clone();
        symbols.sort_by_key(|symbol| symbol.address);

        let cells = image.table_cells();
        let mut indirect = cells.clone();
        for stubs in image.code(holds_stubs) {
            for reference in machine.references(stubs) {
                if let Some(&address) = cells.get(&reference.to) {
                    for start in machine.stub_starts(reference.from) {
                        indirect.insert(start, address);
                    }
                }
            }
        }
        AddressMap {
            machine,
            symbols,
            code: image.code(|section| !holds_stubs(section)),
            indirect,
        }
    }

    /// The index of the first symbol that starts above `address`.
    fn index_after(&self, address: u64) -> usize {
        self.symbols
            .partition_point(|symbol| symbol.address <= address)
    }

    /// The symbols that start at `address`.
    pub fn symbols_at(&self, address: u64) -> &[Symbol] {
        let first = self
            .symbols
            .partition_point(|symbol| symbol.address < address);
        &self.symbols[first..self.index_after(address)]
    }

    /// The function or variable that holds `address`.
    fn symbol_around(&self, address: u64) -> Option<&Symbol> {
        let start = self.symbols[..self.index_after(address)].last()?.address;
        let mut candidates = self.symbols_at(start).iter();
        candidates.find(|symbol| address < symbol.address + symbol.size.max(1))
    }

    /// The code of the function at `address`, with the padding up to the next symbol.
    pub fn body(&self, address: u64) -> Code {
        let Some(section) = self
            .code
            .iter()
            .find(|code| code.addresses().contains(&address))
        else {
            return Code {
                address,
                bytes: &[],
            };
        };
        let next_symbol = self.symbols.get(self.index_after(address));
        let end = next_symbol.map_or(u64::MAX, |symbol| symbol.address);
        let end = end.min(section.addresses().end);
        let offset = |address: u64| (address - section.address) as usize;
        Code {
            address,
            bytes: &section.bytes[offset(address)..offset(end)],
        }
    }

    /// The symbols that the function at `address` refers to.
    fn used_by(&self, address: u64) -> Vec<&Symbol> {
        let references = self.machine.references(self.body(address));
        let used = references.iter().filter_map(|reference| {
            let to = *self.indirect.get(&reference.to).unwrap_or(&reference.to);
            self.symbol_around(to)
        });
        used.collect()
    }

    /// The first mixing in the file, if there is one.
    pub fn mixing(&self, image: &Image, interface: Interface) -> Option<Mixing> {
        // The symbols that only the runtime may refer to.
        let mut forbidden: BTreeMap<u64, &Symbol> = self
            .symbols
            .iter()
            .filter(|symbol| interface.is_internal(symbol))
            .map(|symbol| (symbol.address, symbol))
            .collect();

        // The roots are the functions whose names show that they are the runtime's.
        let is_root = |symbol: &&Symbol| {
            is_entry_point(symbol) || (symbol.is_function && interface.is_internal(symbol))
        };
        let roots: BTreeSet<u64> = self
            .symbols
            .iter()
            .filter(is_root)
            .map(|symbol| symbol.address)
            .collect();
        // The runtime is every function that the roots lead to.
        let mut runtime = roots.clone();
        let mut unvisited = Vec::from_iter(roots.iter().copied());
        while let Some(function) = unvisited.pop() {
            for used in self.used_by(function) {
                if used.is_function && runtime.insert(used.address) {
                    unvisited.push(used.address);
                }
                // A private function or variable that a root uses is internal too, whatever its name.
                // Constants are harmless.
                let has_state = used.is_function || image.is_writable(used.address);
                if used.is_local && has_state && roots.contains(&function) {
                    forbidden.insert(used.address, used);
                    if is_from_link_time(used.source) {
                        return Some(Mixing::CompiledTogether { private: used.name });
                    }
                }
            }
        }

        self.use_from_outside(&runtime, &forbidden)
    }

    /// The first function that is not among `runtime`, and that refers to a symbol of `forbidden`.
    fn use_from_outside(
        &self,
        runtime: &BTreeSet<u64>,
        forbidden: &BTreeMap<u64, &Symbol>,
    ) -> Option<Mixing> {
        for (address, user) in self.suspects(forbidden) {
            if runtime.contains(&address) {
                continue;
            }
            for used in self.used_by(address) {
                if let Some(internal) = forbidden.get(&used.address) {
                    return Some(Mixing::Use {
                        user,
                        used: internal.name,
                    });
                }
            }
        }
        None
    }

    /// The addresses and names of the functions that may refer to one of `symbols`.
    fn suspects(&self, symbols: &BTreeMap<u64, &Symbol>) -> BTreeMap<u64, &'static str> {
        let mut targets = Vec::new();
        for symbol in symbols.values() {
            // Code refers to a function by its start, but may refer to any byte of a variable.
            let bytes = if symbol.is_function {
                1
            } else {
                symbol.size.max(1)
            };
            targets.push(symbol.address..symbol.address + bytes);
        }
        for (&cell_or_stub, address) in &self.indirect {
            if symbols.contains_key(address) {
                targets.push(cell_or_stub..cell_or_stub + 1);
            }
        }
        targets.sort_by_key(|target| target.start);
        let places = self
            .code
            .iter()
            .flat_map(|&code| self.machine.suspects(code, &targets));
        let functions = places.filter_map(|place| self.symbol_around(place));
        functions
            .map(|function| (function.address, function.name))
            .collect()
    }
}
