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
    /// The names that this file expects other files to define.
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
        // SAFETY: the file must not change while it is mapped. The loader maps the same file, and so
        // relies on that too.
        let mapping = unsafe { Mmap::map(&opened) }.map_err(unreadable)?;
        let bytes: &'static Mmap = Box::leak(Box::new(mapping));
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
        // In the table, a source file's name comes before the local symbols of that file.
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
        !self
            .symbols
            .iter()
            .any(|symbol| symbol.is_function && symbol.is_local)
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
            let holds_variables = matches!(
                section.kind(),
                SectionKind::Data | SectionKind::UninitializedData
            );
            holds_variables
                && (section.address()..section.address() + section.size()).contains(&address)
        })
    }

    /// Maps the address of each cell of the global offset table to the address that the cell holds.
    /// Only the cells that lead into this file have a meaningful entry.
    pub fn table_cells(&self) -> HashMap<u64, u64> {
        const CELL_BYTES: usize = size_of::<u64>();
        let mut cells = HashMap::new();
        // A cell may hold its address already.
        if let Some(table) = self.file.section_by_name(".got") {
            let (contents, _) = table.data().unwrap_or_default().as_chunks::<CELL_BYTES>();
            let contents = contents.iter().map(|bytes| u64::from_le_bytes(*bytes));
            cells.extend((table.address()..).step_by(CELL_BYTES).zip(contents));
        }
        // Otherwise a relocation tells the loader what to fill in.
        let symbols = self.file.dynamic_symbol_table();
        for (cell, relocation) in self.file.dynamic_relocations().into_iter().flatten() {
            if let RelocationTarget::Symbol(index) = relocation.target()
                && let Some(symbols) = &symbols
            {
                if let Ok(symbol) = symbols.symbol_by_index(index)
                    && !symbol.is_undefined()
                {
                    cells.insert(cell, symbol.address());
                }
            } else if let Some(address) = cells.get_mut(&cell) {
                // A relocation that names no symbol has the address as its addend.
                *address = relocation.addend().cast_unsigned();
            }
        }
        cells
    }
}
