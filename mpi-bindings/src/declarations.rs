//! Turns C's declarations into Rust's items.
//!
//! A declaration in C has *specifiers*, which give a base type, and then *declarators*, which each
//! derive a type from the base and name it. In `const int *a, b[2];` the specifiers are `const int`,
//! and the declarators are `*a` and `b[2]`.

use crate::Result;
use crate::constants::Constants;
use crate::types::{Kind, STANDARD, Type};
use lang_c::ast::*;
use lang_c::span::Node;
use std::collections::{BTreeMap, BTreeSet};

const DERIVE: &str = "#[derive(Debug, Copy, Clone, PartialEq)]\n\
                      #[allow(unpredictable_function_pointer_comparisons)]";

/// The Rust items so far. They are kept by name, since C allows a declaration to be repeated.
pub struct Output<'a> {
    /// The typedefs that become distinct types.
    handles: &'a [String],
    constants: Constants,
    /// The typedefs that name the type of a function.
    function_names: BTreeSet<String>,
    /// The source of each struct and type alias.
    types: BTreeMap<String, String>,
    /// The source of each constant, static and function.
    values: BTreeMap<String, String>,
}

impl<'a> Output<'a> {
    pub fn new(handles: &'a [String]) -> Self {
        Output {
            handles,
            constants: Constants::default(),
            function_names: BTreeSet::new(),
            types: BTreeMap::new(),
            values: BTreeMap::new(),
        }
    }

    pub fn finish(self) -> String {
        let items = self.types.into_values().chain(self.values.into_values());
        items.map(|item| item + "\n").collect()
    }

    /// Adds a macro as a constant. Leaves out a macro that has parameters or is not an integer.
    pub fn add_macro(&mut self, name: &str, body: &str) {
        if name.contains('(') {
            return;
        }
        let Some(value) = self.constants.of_text(body) else {
            return;
        };
        let rust = if u32::try_from(value).is_ok() {
            "u32"
        } else if i32::try_from(value).is_ok() {
            "i32"
        } else {
            "i64"
        };
        self.constants.define(name, value);
        self.constant(name, rust, value);
    }

    fn constant(&mut self, name: &str, rust: &str, value: i64) {
        let item = format!("pub const {name}: {rust} = {value};");
        self.values.insert(name.into(), item);
    }

    /// Adds a declaration. Leaves out a `static` one, which has no symbol to link to.
    pub fn add(&mut self, item: &ExternalDeclaration) -> Result<()> {
        let ExternalDeclaration::Declaration(Node { node: item, .. }) = item else {
            return Ok(());
        };
        if has_storage_class(item, StorageClassSpecifier::Static) {
            return Ok(());
        }
        let is_typedef = has_storage_class(item, StorageClassSpecifier::Typedef);
        let first_name = match item.declarators.first() {
            Some(first) => name_of(&first.node.declarator.node),
            None => "",
        };
        let base = self.base_type(&item.specifiers, first_name)?;
        for declarator in &item.declarators {
            let declarator = &declarator.node.declarator.node;
            let name = name_of(declarator);
            let declared = self.apply_declarator(base.clone(), declarator)?;
            if is_typedef {
                self.typedef(name, &declared);
            } else {
                self.symbol(name, &declared);
            }
        }
        Ok(())
    }

    fn typedef(&mut self, name: &str, of: &Type) {
        if let Kind::Function(_) | Kind::FunctionName(_) = of.kind {
            self.function_names.insert(name.into());
        }
        let rust = of.rust();
        let item = if self.handles.iter().any(|handle| handle == name) {
            format!("#[repr(transparent)]\n{DERIVE}\npub struct {name}(pub {rust});")
        } else {
            format!("pub type {name} = {rust};")
        };
        // `typedef struct X X;` needs no item, since Rust has a single name for both.
        if rust != name {
            self.types.insert(name.into(), item);
        }
    }

    /// Adds a function or a variable.
    fn symbol(&mut self, name: &str, of: &Type) {
        let item = match &of.kind {
            Kind::Function(signature) => format!("fn {name}{signature}"),
            _ if of.is_const => format!("static {name}: {}", of.rust()),
            _ => format!("static mut {name}: {}", of.rust()),
        };
        let item = format!("unsafe extern \"C\" {{ pub {item}; }}");
        self.values.insert(name.into(), item);
    }

    /// The type that a declaration starts with. A struct or an enum with no tag takes `name`.
    fn base_type(&mut self, specifiers: &[Node<DeclarationSpecifier>], name: &str) -> Result<Type> {
        let mut words = Vec::new();
        let mut is_const = false;
        for specifier in specifiers {
            match &specifier.node {
                DeclarationSpecifier::TypeSpecifier(word) => words.push(&word.node),
                DeclarationSpecifier::TypeQualifier(q) => {
                    is_const |= q.node == TypeQualifier::Const
                }
                _ => {}
            }
        }
        let kind = self.kind(&words, name)?;
        Ok(Type { kind, is_const })
    }

    /// The type that the specifiers `words` name. If they define a struct or an enum, it is added.
    fn kind(&mut self, words: &[&TypeSpecifier], name: &str) -> Result<Kind> {
        let rust = match words {
            [TypeSpecifier::TypedefName(typedef)] => {
                let typedef = &typedef.node.name;
                if self.function_names.contains(typedef) {
                    return Ok(Kind::FunctionName(typedef.clone()));
                }
                match STANDARD.iter().find(|(c_name, _)| c_name == typedef) {
                    Some((_, rust_name)) => rust_name.to_string(),
                    None => typedef.clone(),
                }
            }
            [TypeSpecifier::Struct(record)] => self.record(&record.node, name)?,
            [TypeSpecifier::Enum(enumeration)] => self.enumeration(&enumeration.node, name)?,
            _ => Type::of_keywords(words).ok_or(format!("mpi.h: {name} has an unknown type"))?,
        };
        Ok(Kind::Plain(rust))
    }

    /// Adds a struct, and returns its name: its tag, or `name` if it has no tag.
    fn record(&mut self, record: &StructType, name: &str) -> Result<String> {
        let name = record
            .identifier
            .as_ref()
            .map_or(name, |tag| &tag.node.name);
        let unknown = || format!("mpi.h: {name} is not a struct of plain fields");
        let mut fields = Vec::new();
        for declaration in record.declarations.iter().flatten() {
            if record.kind.node != StructKind::Struct {
                return Err(unknown().into());
            }
            let StructDeclaration::Field(field) = &declaration.node else {
                return Err(unknown().into());
            };
            let specifiers = field.node.specifiers.iter();
            let words = specifiers.filter_map(|specifier| match &specifier.node {
                SpecifierQualifier::TypeSpecifier(word) => Some(&word.node),
                _ => None,
            });
            let kind = self.kind(&words.collect::<Vec<_>>(), "")?;
            for member in &field.node.declarators {
                if member.node.bit_width.is_some() {
                    return Err(unknown().into());
                }
                let declarator = &member.node.declarator.as_ref().ok_or_else(unknown)?.node;
                let base = Type {
                    kind: kind.clone(),
                    is_const: false,
                };
                let rust = self.apply_declarator(base, declarator)?.rust();
                fields.push(format!("pub {}: {rust}", name_of(declarator)));
            }
        }
        // A struct that is only mentioned is opaque, unless it has been defined before.
        if fields.is_empty() {
            if self.types.contains_key(name) {
                return Ok(name.into());
            }
            fields.push("_unused: [u8; 0]".into());
        }
        let fields = fields.join(", ");
        let item = format!("#[repr(C)]\n{DERIVE}\npub struct {name} {{ {fields} }}");
        self.types.insert(name.into(), item);
        Ok(name.into())
    }

    /// Adds an enum as an integer type and constants. Returns its name, as `record` does.
    fn enumeration(&mut self, enumeration: &EnumType, name: &str) -> Result<String> {
        let tag = enumeration.identifier.as_ref();
        let name = tag.map_or(name, |tag| &tag.node.name);
        let mut values = Vec::new();
        let mut next = 0;
        for Node { node, .. } in &enumeration.enumerators {
            let enumerator = &node.identifier.node.name;
            if let Some(expression) = &node.expression {
                let value = self.constants.of(&expression.node);
                next = value.ok_or(format!("mpi.h: the value of {enumerator} is not plain"))?;
            }
            self.constants.define(enumerator, next);
            values.push((enumerator, next));
            next += 1;
        }
        let any_negative = values.iter().any(|&(_, value)| value < 0);
        let integer = if any_negative {
            "::std::os::raw::c_int"
        } else {
            "::std::os::raw::c_uint"
        };
        if !name.is_empty() && !values.is_empty() {
            let item = format!("pub type {name} = {integer};");
            self.types.insert(name.into(), item);
        }
        for (enumerator, value) in values {
            match name {
                "" => self.constant(enumerator, integer, value),
                _ => self.constant(&format!("{name}_{enumerator}"), name, value),
            }
        }
        Ok(name.into())
    }

    /// The type that `declarator` derives from `of`. As in C, its pointers apply first, and then its
    /// brackets from right to left. A declarator in parentheses applies last.
    fn apply_declarator(&mut self, mut of: Type, declarator: &Declarator) -> Result<Type> {
        use DerivedDeclarator::*;
        let derived = declarator.derived.iter().map(|derived| &derived.node);
        let (pointers, brackets): (Vec<_>, Vec<_>) = derived.partition(|d| matches!(d, Pointer(_)));
        for derived in pointers.into_iter().chain(brackets.into_iter().rev()) {
            let mut is_const = of.is_const;
            let kind = match derived {
                Pointer(qualifiers) | Block(qualifiers) => {
                    is_const = qualifiers
                        .iter()
                        .any(|qualifier| is_const_qualifier(&qualifier.node));
                    Kind::Plain(of.pointer())
                }
                Array(array) => {
                    let len = match &array.node.size {
                        ArraySize::VariableExpression(len) => self.constants.of(&len.node),
                        _ => Some(0),
                    };
                    let len = len.ok_or("mpi.h: a length is not plain")?;
                    Kind::Array {
                        element: Box::new(of),
                        len,
                    }
                }
                Function(function) => self.function(&of, Some(&function.node))?,
                KRFunction(_) => self.function(&of, None)?,
            };
            of = Type { kind, is_const };
        }
        match &declarator.kind.node {
            DeclaratorKind::Declarator(inner) => self.apply_declarator(of, &inner.node),
            _ => Ok(of),
        }
    }

    /// The type of a function. `function` is `None` for empty brackets, as in `double g();`.
    fn function(&mut self, result: &Type, function: Option<&FunctionDeclarator>) -> Result<Kind> {
        let mut parameters = Vec::new();
        for parameter in function.iter().flat_map(|function| &function.parameters) {
            let mut of = self.base_type(&parameter.node.specifiers, "")?;
            if let Some(declarator) = &parameter.node.declarator {
                of = self.apply_declarator(of, &declarator.node)?;
            }
            if !of.is_void() {
                parameters.push(format!("_: {}", of.parameter()));
            }
        }
        if function.is_some_and(|function| function.ellipsis == Ellipsis::Some) {
            parameters.push("...".into());
        }
        let result = if result.is_void() {
            "()".into()
        } else {
            result.rust()
        };
        let parameters = parameters.join(", ");
        Ok(Kind::Function(format!("({parameters}) -> {result}")))
    }
}

fn has_storage_class(declaration: &Declaration, wanted: StorageClassSpecifier) -> bool {
    declaration
        .specifiers
        .iter()
        .any(|specifier| match &specifier.node {
            DeclarationSpecifier::StorageClass(class) => class.node == wanted,
            _ => false,
        })
}

fn is_const_qualifier(qualifier: &PointerQualifier) -> bool {
    match qualifier {
        PointerQualifier::TypeQualifier(qualifier) => qualifier.node == TypeQualifier::Const,
        _ => false,
    }
}

/// The name that a declarator declares, or "" if it has none.
fn name_of(declarator: &Declarator) -> &str {
    match &declarator.kind.node {
        DeclaratorKind::Abstract => "",
        DeclaratorKind::Identifier(name) => &name.node.name,
        DeclaratorKind::Declarator(inner) => name_of(&inner.node),
    }
}
