//! Reads a crate into its modules, and the paths that each of them names.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::BTreeMap;
use syn::visit::{self, Visit};
use syn::{Attribute, Meta, UseTree};

/// The segments of a path. A module's path leaves out the leading `crate`.
pub type Path = Vec<String>;

/// The text of a file, by its name under `src`.
pub type Files<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub struct Module {
    pub file: String,
    /// Whether the module is written inside its parent's file.
    pub inline: bool,
    /// Every path in the module's code, as written.
    pub paths: Vec<Path>,
    /// The names that `use` brings in.
    pub imports: BTreeMap<String, Path>,
    pub globs: Vec<Path>,
    children: Vec<syn::ItemMod>,
}

/// The modules of the crate whose root is the file `root`, less those that only tests compile.
pub fn read(files: Files, root: &str) -> BTreeMap<Path, Module> {
    let parse = |file: &str| {
        let text = files(file)?;
        let parsed = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
        Some((file.to_owned(), parsed.items))
    };
    let mut modules = BTreeMap::new();
    let mut unread = vec![(Path::new(), false, parse(root).expect("a root file"))];
    while let Some((path, inline, (file, items))) = unread.pop() {
        let mut module = Module {
            file,
            inline,
            ..Module::default()
        };
        items.iter().for_each(|item| module.visit_item(item));
        for child in std::mem::take(&mut module.children) {
            let path = [path.clone(), vec![child.ident.to_string()]].concat();
            let stem = path.join("/");
            let inline = child.content.is_some();
            let source = (child.content.map(|(_, items)| (module.file.clone(), items)))
                .or_else(|| parse(&format!("{stem}.rs")))
                .or_else(|| parse(&format!("{stem}/mod.rs")));
            unread.push((
                path,
                inline,
                source.unwrap_or_else(|| panic!("no file for {stem}")),
            ));
        }
        modules.insert(path, module);
    }
    modules
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        Meta::List(list) if list.path.is_ident("cfg") => {
            let condition = list.tokens.to_string().replace(' ', "");
            ["test", "doctest"].contains(&&*condition) || condition.starts_with("all(test,")
        }
        _ => false,
    })
}

impl Module {
    fn add_use(&mut self, mut path: Path, tree: &UseTree) {
        let (last, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                return (group.items.iter()).for_each(|tree| self.add_use(path.clone(), tree));
            }
            UseTree::Glob(_) => {
                self.globs.push(path.clone());
                return self.paths.push(path);
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        path.extend((last != "self").then(|| last.to_string()));
        let name = name.unwrap_or_else(|| path[path.len() - 1].clone());
        self.imports.insert(name, path.clone());
        self.paths.push(path);
    }

    /// Finds the paths in a macro's tokens. Inside the braces of `a::{..}`, `prefix` is `a`.
    fn add_tokens(&mut self, prefix: &Path, tokens: TokenStream) {
        let mut path = Path::new();
        let mut colons = 0;
        for token in tokens {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(word) if colons == 2 => path.push(word.to_string()),
                TokenTree::Group(list) if colons == 2 && list.delimiter() == Delimiter::Brace => {
                    self.add_tokens(&std::mem::take(&mut path), list.stream());
                }
                token => {
                    self.add_path(std::mem::take(&mut path));
                    match token {
                        TokenTree::Ident(word) => {
                            path = [&prefix[..], &[word.to_string()]].concat()
                        }
                        TokenTree::Group(group) => self.add_tokens(&Path::new(), group.stream()),
                        _ => {}
                    }
                }
            }
            colons = 0;
        }
        self.add_path(path);
    }

    /// Records `path`, unless it is a single word in lower case. Such a word may be a variable that
    /// shares its name with a module.
    fn add_path(&mut self, path: Path) {
        if path.len() > 1 || path.iter().any(|word| word.starts_with(char::is_uppercase)) {
            self.paths.push(path);
        }
    }
}

/// Defines a visitor for each kind of syntax node. The visitor skips a node that only tests
/// compile.
macro_rules! unless_for_tests {
    ($($visit:ident: $node:ident,)*) => {$(
        fn $visit(&mut self, node: &syn::$node) {
            if !is_for_tests(&node.attrs) {
                visit::$visit(self, node);
            }
        }
    )*};
}

impl Visit<'_> for Module {
    unless_for_tests! {
        visit_arm: Arm,
        visit_expr_block: ExprBlock,
        visit_expr_call: ExprCall,
        visit_expr_if: ExprIf,
        visit_field: Field,
        visit_field_value: FieldValue,
        visit_impl_item_const: ImplItemConst,
        visit_impl_item_fn: ImplItemFn,
        visit_item_const: ItemConst,
        visit_item_enum: ItemEnum,
        visit_item_fn: ItemFn,
        visit_item_impl: ItemImpl,
        visit_item_macro: ItemMacro,
        visit_item_static: ItemStatic,
        visit_item_struct: ItemStruct,
        visit_item_trait: ItemTrait,
        visit_item_type: ItemType,
        visit_local: Local,
        visit_stmt_macro: StmtMacro,
        visit_trait_item_fn: TraitItemFn,
        visit_variant: Variant,
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if !is_for_tests(&module.attrs) {
            self.children.push(module.clone());
        }
    }

    fn visit_item_use(&mut self, import: &syn::ItemUse) {
        if !is_for_tests(&import.attrs) && import.leading_colon.is_none() {
            self.add_use(Path::new(), &import.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.add_path(
                path.segments
                    .iter()
                    .map(|step| step.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.add_tokens(&Path::new(), tokens.clone());
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
