//! C's types, and their spelling in Rust.

use lang_c::ast::TypeSpecifier;

/// The typedefs that `mpi.h` may take from the C library, whose headers are not translated.
/// Each entry is a name in C, and the same type in Rust.
pub const STANDARD: [(&str, &str); 12] = [
    ("size_t", "usize"),
    ("ptrdiff_t", "isize"),
    ("intptr_t", "isize"),
    ("uintptr_t", "usize"),
    ("int8_t", "i8"),
    ("int16_t", "i16"),
    ("int32_t", "i32"),
    ("int64_t", "i64"),
    ("uint8_t", "u8"),
    ("uint16_t", "u16"),
    ("uint32_t", "u32"),
    ("uint64_t", "u64"),
];

const VOID: &str = "::std::os::raw::c_void";

#[derive(Clone)]
pub struct Type {
    pub kind: Kind,
    pub is_const: bool,
}

#[derive(Clone)]
pub enum Kind {
    /// Any type but an array or a function, in Rust's spelling.
    Plain(String),
    Array {
        element: Box<Type>,
        len: i64,
    },
    /// Its parameters and result, as in `(_: i32) -> i32`.
    Function(String),
    /// The name of a typedef of a function. Its Rust type is already a pointer to the function.
    FunctionName(String),
}

impl Type {
    /// Rust's spelling of the type that keywords such as `unsigned long` name, if it is known.
    pub fn of_keywords(keywords: &[&TypeSpecifier]) -> Option<String> {
        use TypeSpecifier::*;
        let count = |keyword| keywords.iter().filter(|&&word| *word == keyword).count();
        let sign = if count(Unsigned) > 0 { "u" } else { "" };
        let integer_keywords = count(Int) + count(Long) + count(Signed) + count(Unsigned);
        let name = match keywords {
            [Void] => return Some(VOID.into()),
            [Bool] => return Some("bool".into()),
            [Float] => return Some("f32".into()),
            [Double] => return Some("f64".into()),
            _ if count(Char) > 0 && count(Signed) > 0 => "schar",
            _ if count(Char) > 0 => "char",
            _ if count(Short) > 0 => "short",
            _ if integer_keywords < keywords.len() => return None,
            _ => match count(Long) {
                0 => "int",
                1 => "long",
                2 => "longlong",
                _ => return None,
            },
        };
        Some(format!("::std::os::raw::c_{sign}{name}"))
    }

    pub fn is_void(&self) -> bool {
        matches!(&self.kind, Kind::Plain(name) if name == VOID)
    }

    /// How Rust spells a value of the type.
    pub fn rust(&self) -> String {
        match &self.kind {
            Kind::Plain(name) | Kind::FunctionName(name) => name.clone(),
            Kind::Array { element, len } => format!("[{}; {len}]", element.rust()),
            Kind::Function(signature) => format!("Option<unsafe extern \"C\" fn{signature}>"),
        }
    }

    /// How Rust spells a pointer to the type.
    pub fn pointer(&self) -> String {
        match self.kind {
            Kind::Function(_) | Kind::FunctionName(_) => self.rust(),
            _ if self.is_const => format!("*const {}", self.rust()),
            _ => format!("*mut {}", self.rust()),
        }
    }

    /// How Rust spells a parameter of the type, where an array stands for a pointer.
    pub fn parameter(&self) -> String {
        match &self.kind {
            Kind::Array { element, .. } => element.pointer(),
            _ => self.rust(),
        }
    }
}
