//! One ELF file: an executable or a shared library.

use crate::Result;
use crate::patches::FileId;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use object::{SectionKind, SymbolKind};
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A function or a variable that a file defines.
#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    pub name: &'static str,
    pub address: u64,
    pub size: u64,
    pub is_function: bool,
    /// Whether it is private to one unit of compilation, or was made private by the linker.
    pub is_local: bool,
    /// For a local symbol, the source file that it was compiled from. It is empty if that is not known.
    pub source: &'static str,
}

/// Machine code, with the address that it has in its file.
#[derive(Clone, Copy)]
pub struct Code {
    pub address: u64,
    pub bytes: &'static [u8],
}

impl Code {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.bytes.len() as u64
    }
}

pub struct Image {
    pub path: PathBuf,
    pub metadata: Metadata,
    pub file: object::File<'static>,
    /// In no order.
    pub symbols: Vec<Symbol>,
    /// The names that it expects other files to define.
    pub imports: Vec<&'static str>,
}

impl Image {
    /// The file stays mapped until the process ends.
    pub fn open(path: &Path) -> Result<Image> {
        let shown = path.display();
        let unreadable = |error| format!("{shown}: {error}");
        let opened = File::open(path).map_err(unreadable)?;
        let metadata = opened.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(format!("{shown} is not a program or a shared library"));
        }
        // SAFETY: the loader maps these files too, so they may no more change under it than under us.
        let bytes: &'static Mmap =
            Box::leak(Box::new(unsafe { Mmap::map(&opened) }.map_err(unreadable)?));
        if bytes.starts_with(b"#!") {
            return Err(format!(
                "{shown} is not a program but a script: name the program that it starts"
            ));
        }
        let file = object::File::parse(&bytes[..])
            .map_err(|error| format!("{shown} is not a program or a shared library: {error}"))?;

        let mut symbols = Vec::new();
        let mut imports = Vec::new();
        let table = match file.symbol_table() {
            Some(_) => file.symbols(),
            None => file.dynamic_symbols(),
        };
        let mut source = "";
        for symbol in table {
            let Ok(name) = symbol.name() else { continue };
            if symbol.kind() == SymbolKind::File {
                source = name;
            } else if symbol.is_undefined() {
                imports.push(name);
            } else if matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data) {
                symbols.push(Symbol {
                    name,
                    address: symbol.address(),
                    size: symbol.size(),
                    is_function: symbol.kind() == SymbolKind::Text,
                    is_local: symbol.is_local(),
                    source,
                });
            }
        }
        Ok(Image {
            path: path.into(),
            metadata,
            file,
            symbols,
            imports,
        })
    }

    pub fn id(&self) -> FileId {
        FileId::of(&self.metadata)
    }

    pub fn file_name(&self) -> String {
        let name = self.path.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    /// Whether the names of its private functions are gone.
    pub fn is_stripped(&self) -> bool {
        !(self.symbols.iter()).any(|symbol| symbol.is_function && symbol.is_local)
    }

    pub fn defines(&self, name: &str) -> bool {
        self.symbols.iter().any(|symbol| symbol.name == name)
    }

    /// The contents of a section, or nothing if there is no such section.
    pub fn section(&self, name: &str) -> &'static [u8] {
        let section = self.file.section_by_name(name);
        section
            .and_then(|section| section.data().ok())
            .unwrap_or_default()
    }

    /// The sections of machine code whose names are `wanted`.
    pub fn code(&self, wanted: impl Fn(&str) -> bool) -> Vec<Code> {
        let sections = self.file.sections().filter(|section| {
            section.kind() == SectionKind::Text && section.name().is_ok_and(&wanted)
        });
        let code = sections.map(|section| Code {
            address: section.address(),
            bytes: section.data().unwrap_or_default(),
        });
        code.collect()
    }

    /// Whether `address` is in a section of variables, as opposed to constants or code.
    pub fn is_writable(&self, address: u64) -> bool {
        self.file.sections().any(|section| {
            matches!(
                section.kind(),
                SectionKind::Data | SectionKind::UninitializedData
            ) && (section.address()..section.address() + section.size()).contains(&address)
        })
    }

    /// For each cell of the global offset table that leads into this file, the address that it holds.
    pub fn table_cells(&self) -> HashMap<u64, u64> {
        let mut cells = HashMap::new();
        // A cell may hold its address already, or else the loader fills it in by a relocation.
        if let Some(table) = self.file.section_by_name(".got") {
            let contents = table.data().unwrap_or_default().as_chunks::<8>().0;
            let contents = contents.iter().map(|bytes| u64::from_le_bytes(*bytes));
            cells.extend((table.address()..).step_by(8).zip(contents));
        }
        let names = self.file.dynamic_symbol_table();
        for (cell, relocation) in self.file.dynamic_relocations().into_iter().flatten() {
            match (relocation.target(), &names) {
                (RelocationTarget::Symbol(index), Some(names)) => {
                    let symbol = names.symbol_by_index(index).ok();
                    let symbol = symbol.filter(|symbol| !symbol.is_undefined());
                    cells.extend(symbol.map(|symbol| (cell, symbol.address())));
                }
                _ => {
                    let address = relocation.addend().cast_unsigned();
                    cells.entry(cell).and_modify(|held| *held = address);
                }
            }
        }
        cells
    }
}
