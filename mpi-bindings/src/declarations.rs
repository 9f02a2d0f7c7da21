//! Turns C's declarations into Rust's items.

use crate::Result;
use crate::constants::Constants;
use crate::types::{Kind, STANDARD, Type};
use lang_c::ast::*;
use lang_c::span::Node;
use std::collections::{BTreeMap, BTreeSet};

const DERIVE: &str = "#[derive(Debug, Copy, Clone, PartialEq)]\n\
                      #[allow(unpredictable_function_pointer_comparisons)]";

pub struct Output<'a> {
    handles: &'a [String],
    constants: Constants,
    function_names: BTreeSet<String>,
    /// Each by its name, since C allows a declaration to be repeated.
    types: BTreeMap<String, String>,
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

    /// Leaves out a macro that is not an integer.
    pub fn add_macro(&mut self, name: &str, body: &str) {
        let Some(value) = self.constants.of_text(body).filter(|_| !name.contains('(')) else {
            return;
        };
        let rust = match value {
            _ if u32::try_from(value).is_ok() => "u32",
            _ if i32::try_from(value).is_ok() => "i32",
            _ => "i64",
        };
        self.constants.0.insert(name.into(), value);
        self.constant(name, rust, value);
    }

    fn constant(&mut self, name: &str, rust: &str, value: i64) {
        let item = format!("pub const {name}: {rust} = {value};");
        self.values.insert(name.into(), item);
    }

    /// Leaves out what is `static`, and so has no symbol.
    pub fn add(&mut self, item: &ExternalDeclaration) -> Result<()> {
        let ExternalDeclaration::Declaration(Node { node: item, .. }) = item else {
            return Ok(());
        };
        let has = |class| {
            item.specifiers.iter().any(|specifier| {
                matches!(&specifier.node, DeclarationSpecifier::StorageClass(c) if c.node == class)
            })
        };
        if has(StorageClassSpecifier::Static) {
            return Ok(());
        }
        let first = item.declarators.first();
        let first = first.map_or("", |first| name_of(&first.node.declarator.node));
        let base = self.specified(&item.specifiers, first)?;
        for declarator in &item.declarators {
            let declarator = &declarator.node.declarator.node;
            let (name, declared) = (
                name_of(declarator),
                self.declared(base.clone(), declarator)?,
            );
            match has(StorageClassSpecifier::Typedef) {
                true => self.typedef(name, &declared),
                false => self.symbol(name, &declared),
            }
        }
        Ok(())
    }

    fn typedef(&mut self, name: &str, of: &Type) {
        if let Kind::Function(_) | Kind::FunctionName(_) = of.kind {
            self.function_names.insert(name.into());
        }
        let rust = of.rust();
        let item = match self.handles.iter().any(|handle| handle == name) {
            true => format!("#[repr(transparent)]\n{DERIVE}\npub struct {name}(pub {rust});"),
            false => format!("pub type {name} = {rust};"),
        };
        if rust != name {
            self.types.insert(name.into(), item);
        }
    }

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
    fn specified(&mut self, specifiers: &[Node<DeclarationSpecifier>], name: &str) -> Result<Type> {
        let (mut words, mut is_const) = (Vec::new(), false);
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

    fn kind(&mut self, words: &[&TypeSpecifier], name: &str) -> Result<Kind> {
        let rust = match words {
            [TypeSpecifier::TypedefName(typedef)] => {
                let typedef = &typedef.node.name;
                if self.function_names.contains(typedef) {
                    return Ok(Kind::FunctionName(typedef.clone()));
                }
                let standard = STANDARD.iter().find(|(c, _)| c == typedef);
                standard.map_or(typedef.clone(), |(_, rust)| rust.to_string())
            }
            [TypeSpecifier::Struct(record)] => self.record(&record.node, name)?,
            [TypeSpecifier::Enum(enumeration)] => self.enumeration(&enumeration.node, name)?,
            _ => Type::of_keywords(words).ok_or(format!("mpi.h: {name} has an unknown type"))?,
        };
        Ok(Kind::Plain(rust))
    }

    fn record(&mut self, record: &StructType, name: &str) -> Result<String> {
        let name = record
            .identifier
            .as_ref()
            .map_or(name, |tag| &tag.node.name);
        let unknown = || format!("mpi.h: {name} is not a struct of plain fields");
        let mut fields = Vec::new();
        for declaration in record.declarations.iter().flatten() {
            let (StructKind::Struct, StructDeclaration::Field(field)) =
                (&record.kind.node, &declaration.node)
            else {
                return Err(unknown().into());
            };
            let specifiers = field.node.specifiers.iter();
            let words = specifiers.filter_map(|specifier| match &specifier.node {
                SpecifierQualifier::TypeSpecifier(word) => Some(&word.node),
                _ => None,
            });
            let kind = self.kind(&words.collect::<Vec<_>>(), "")?;
            for member in &field.node.declarators {
                let plain = member.node.declarator.as_ref();
                let plain = plain.filter(|_| member.node.bit_width.is_none());
                let declarator = &plain.ok_or_else(unknown)?.node;
                let (kind, is_const) = (kind.clone(), false);
                let rust = self.declared(Type { kind, is_const }, declarator)?.rust();
                fields.push(format!("pub {}: {rust}", name_of(declarator)));
            }
        }
        if fields.is_empty() && self.types.contains_key(name) {
            return Ok(name.into());
        } else if fields.is_empty() {
            fields.push("_unused: [u8; 0]".into());
        }
        let fields = fields.join(", ");
        let item = format!("#[repr(C)]\n{DERIVE}\npub struct {name} {{ {fields} }}");
        self.types.insert(name.into(), item);
        Ok(name.into())
    }

    fn enumeration(&mut self, enumeration: &EnumType, name: &str) -> Result<String> {
        let tag = enumeration.identifier.as_ref();
        let name = tag.map_or(name, |tag| &tag.node.name);
        let (mut values, mut next) = (Vec::new(), 0);
        for Node { node, .. } in &enumeration.enumerators {
            let enumerator = &node.identifier.node.name;
            if let Some(expression) = &node.expression {
                let value = self.constants.of(&expression.node);
                next = value.ok_or(format!("mpi.h: the value of {enumerator} is not plain"))?;
            }
            self.constants.0.insert(enumerator.clone(), next);
            values.push((enumerator, next));
            next += 1;
        }
        let integer = match values.iter().any(|&(_, value)| value < 0) {
            true => "::std::os::raw::c_int",
            false => "::std::os::raw::c_uint",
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

    /// Applies a declarator's pointers, and then its brackets from right to left.
    fn declared(&mut self, mut of: Type, declarator: &Declarator) -> Result<Type> {
        use DerivedDeclarator::*;
        let derived = declarator.derived.iter().map(|derived| &derived.node);
        let (pointers, brackets): (Vec<_>, Vec<_>) = derived.partition(|d| matches!(d, Pointer(_)));
        for derived in pointers.into_iter().chain(brackets.into_iter().rev()) {
            let mut is_const = of.is_const;
            let kind = match derived {
                Pointer(qualifiers) | Block(qualifiers) => {
                    is_const = qualifiers.iter().any(|qualifier| {
                        matches!(&qualifier.node, PointerQualifier::TypeQualifier(q) if q.node == TypeQualifier::Const)
                    });
                    Kind::Plain(of.pointer())
                }
                Array(array) => {
                    let len = match &array.node.size {
                        ArraySize::VariableExpression(len) => self.constants.of(&len.node),
                        _ => Some(0),
                    };
                    Kind::Array(Box::new(of), len.ok_or("mpi.h: a length is not plain")?)
                }
                Function(function) => self.function(&of, Some(&function.node))?,
                KRFunction(_) => self.function(&of, None)?,
            };
            of = Type { kind, is_const };
        }
        match &declarator.kind.node {
            DeclaratorKind::Declarator(inner) => self.declared(of, &inner.node),
            _ => Ok(of),
        }
    }

    fn function(&mut self, result: &Type, function: Option<&FunctionDeclarator>) -> Result<Kind> {
        let mut parameters = Vec::new();
        for parameter in function.iter().flat_map(|function| &function.parameters) {
            let mut of = self.specified(&parameter.node.specifiers, "")?;
            if let Some(declarator) = &parameter.node.declarator {
                of = self.declared(of, &declarator.node)?;
            }
            if !of.is_void() {
                parameters.push(format!("_: {}", of.parameter()));
            }
        }
        if function.is_some_and(|function| function.ellipsis == Ellipsis::Some) {
            parameters.push("...".into());
        }
        let result = match result.is_void() {
            true => "()".into(),
            false => result.rust(),
        };
        let parameters = parameters.join(", ");
        Ok(Kind::Function(format!("({parameters}) -> {result}")))
    }
}

fn name_of(declarator: &Declarator) -> &str {
    match &declarator.kind.node {
        DeclaratorKind::Abstract => "",
        DeclaratorKind::Identifier(name) => &name.node.name,
        DeclaratorKind::Declarator(inner) => name_of(&inner.node),
    }
}
