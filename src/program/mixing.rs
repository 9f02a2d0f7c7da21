//! Finds code that would still reach a program's own runtime once its entry points lead to ours.
//!
//! The runtime's code is whatever its entry points and internal functions lead to. No other function
//! may refer to the runtime's internal functions or variables. A program does so if it calls ComEx
//! itself, or if the compiler has copied parts of ARMCI into it.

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
    /// The callers of ARMCI may then rely on what its functions do, down to the registers that they spare.
    CompiledTogether { private: &'static str },
}

/// The functions and variables of one file by their addresses, and its code.
pub struct Map {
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

impl Map {
    pub fn of(image: &Image, machine: Machine) -> Map {
        let mut symbols = image.symbols.clone();
        symbols.sort_by_key(|symbol| symbol.address);

        let cells = image.table_cells();
        let mut indirect = cells.clone();
        for stubs in image.code(holds_stubs) {
            for reference in machine.references(stubs) {
                if let Some(&address) = cells.get(&reference.to) {
                    indirect.extend(
                        machine
                            .stub_starts(reference.from)
                            .map(|start| (start, address)),
                    );
                }
            }
        }
        Map {
            machine,
            symbols,
            code: image.code(|section| !holds_stubs(section)),
            indirect,
        }
    }

    /// The symbols that start at `address`.
    pub fn symbols_at(&self, address: u64) -> &[Symbol] {
        let first = self
            .symbols
            .partition_point(|symbol| symbol.address < address);
        let end = self
            .symbols
            .partition_point(|symbol| symbol.address <= address);
        &self.symbols[first..end]
    }

    /// The function or variable that holds `address`.
    fn symbol_around(&self, address: u64) -> Option<&Symbol> {
        let end = self
            .symbols
            .partition_point(|symbol| symbol.address <= address);
        let start = self.symbols[..end].last()?.address;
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
        let next = self
            .symbols
            .partition_point(|symbol| symbol.address <= address);
        let end = self
            .symbols
            .get(next)
            .map_or(u64::MAX, |symbol| symbol.address);
        let end = end.min(section.addresses().end);
        Code {
            address,
            bytes: &section.bytes
                [(address - section.address) as usize..(end - section.address) as usize],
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
        let internal = self
            .symbols
            .iter()
            .filter(|symbol| interface.is_internal(symbol));
        let mut forbidden: BTreeMap<u64, &Symbol> =
            internal.map(|symbol| (symbol.address, symbol)).collect();

        let is_root = |symbol: &&Symbol| {
            is_entry_point(symbol) || symbol.is_function && interface.is_internal(symbol)
        };
        let roots: BTreeSet<u64> = self
            .symbols
            .iter()
            .filter(is_root)
            .map(|symbol| symbol.address)
            .collect();
        let mut runtime = roots.clone();
        let mut unvisited = Vec::from_iter(roots.iter().copied());
        while let Some(function) = unvisited.pop() {
            for used in self.used_by(function) {
                if used.is_function && runtime.insert(used.address) {
                    unvisited.push(used.address);
                }
                // What the runtime's own functions keep private is internal too, whatever its name.
                let has_state = used.is_function || image.is_writable(used.address);
                if used.is_local && has_state && roots.contains(&function) {
                    forbidden.insert(used.address, used);
                    if is_from_link_time(used.source) {
                        return Some(Mixing::CompiledTogether { private: used.name });
                    }
                }
            }
        }

        let suspects = self.suspects(&forbidden);
        suspects
            .into_iter()
            .filter(|(address, _)| !runtime.contains(address))
            .find_map(|(address, user)| {
                let used = self.used_by(address);
                let used = used.iter().find_map(|used| forbidden.get(&used.address))?;
                Some(Mixing::Use {
                    user,
                    used: used.name,
                })
            })
    }

    /// The addresses and names of the functions that may refer to one of `symbols`.
    fn suspects(&self, symbols: &BTreeMap<u64, &Symbol>) -> BTreeMap<u64, &'static str> {
        let direct = symbols.values().map(|symbol| {
            let bytes = if symbol.is_function {
                1
            } else {
                symbol.size.max(1)
            };
            symbol.address..symbol.address + bytes
        });
        let indirect = self
            .indirect
            .iter()
            .filter(|(_, to)| symbols.contains_key(to));
        let mut targets: Vec<_> = direct
            .chain(indirect.map(|(&place, _)| place..place + 1))
            .collect();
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
