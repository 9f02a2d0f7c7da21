//! Imports point down only.
//!
//! In a crate's root file the `mod` lines stand in groups, top layer first, with blank lines between
//! the groups. A module may name only modules of later groups. Within a folder, the files may not
//! name each other in a circle, `mod.rs` aside. Test code and doc comments do not count.

#[path = "layers/modules.rs"]
mod modules;

use modules::{Files, Module, Path};
use std::collections::{BTreeMap, BTreeSet};

type Modules = BTreeMap<Path, Module>;

/// Follows `path` from the module `at`, and returns the first module on the way that is neither
/// `user` nor an ancestor of `user`. So re-exports are followed in the crate's root and in the
/// folders that contain `user`. Gives up after `hops` steps.
fn leads_to(modules: &Modules, user: &Path, at: &Path, path: &[String], hops: u32) -> Option<Path> {
    if !user.starts_with(at) {
        return Some(at.clone());
    }
    let (word, rest) = path.split_first()?;
    let hops = hops.checked_sub(1)?;
    let go = |at: &[String], path: &[String]| leads_to(modules, user, &at.to_vec(), path, hops);
    let module = &modules[at];
    let child = [&at[..], &path[..1]].concat();
    match word.as_str() {
        "crate" => go(&[], rest),
        "self" => go(at, rest),
        "super" => go(at.split_last()?.1, rest),
        _ if modules.contains_key(&child) => go(&child, rest),
        _ => match module.imports.get(word) {
            Some(import) if import[0] == *word => None,
            Some(import) => go(at, &[import, rest].concat()),
            None => (module.globs.iter())
                .filter(|glob| ["crate", "super"].contains(&&*glob[glob.len() - 1]))
                .find_map(|glob| go(at, &[glob, path].concat())),
        },
    }
}

/// The number of the group of lines that declares the module `name`.
fn layer(root: &str, name: &str) -> Option<usize> {
    let declaration = format!("mod {name};");
    let declares = |line: &str| !line.starts_with("//") && line.contains(&declaration);
    root.split("\n\n")
        .position(|group| group.lines().any(declares))
}

/// Whether a chain of imports leads from `from` to `to`.
fn connects(imports: &BTreeSet<(Path, Path)>, from: &Path, to: &Path) -> bool {
    let mut seen = BTreeSet::new();
    let mut unvisited = vec![from];
    while let Some(at) = unvisited.pop() {
        let used = imports.iter().filter(|import| import.0 == *at);
        unvisited.extend(
            used.map(|import| &import.1)
                .filter(|next| seen.insert(*next)),
        );
    }
    seen.contains(to)
}

/// Every breach of the rules, in the crate whose root is the file `root`.
fn breaches(files: Files, root: &str) -> BTreeSet<String> {
    let modules = modules::read(files, root);
    let text = files(root).unwrap();
    let mut found = BTreeSet::new();
    let mut siblings = BTreeSet::new();
    for glob in &modules[&Path::new()].globs {
        found.insert(format!(
            "{root} hides its re-exports in {}::*",
            glob.join("::")
        ));
    }
    for (user, module) in &modules {
        for path in &module.paths {
            let Some(used) = leads_to(&modules, user, user, path, 32) else {
                continue;
            };
            // A module may use its own children. An inline module counts as part of its parent's
            // file, so its imports are not checked against that file.
            let Some(from) = user.get(..used.len()).filter(|&from| !modules[from].inline) else {
                continue;
            };
            if let [name] = &used[..] {
                if layer(&text, name) <= layer(&text, &from[0]) {
                    found.insert(format!(
                        "{} uses {name}, which is not below it",
                        module.file
                    ));
                }
            } else if !modules[&used].inline {
                siblings.insert((from.to_vec(), used));
            }
        }
    }
    for (from, to) in &siblings {
        if connects(&siblings, to, from) {
            found.insert(format!(
                "{} uses {} in a circle",
                from.join("::"),
                to.join("::")
            ));
        }
    }
    found
}

fn check(folder: &str, root: &str) {
    let folder = harness::root().join(folder);
    let found = breaches(
        &|file| std::fs::read_to_string(folder.join(file)).ok(),
        root,
    );
    assert!(found.is_empty(), "in {}: {found:#?}", folder.display());
}

#[test]
fn rma_window() {
    check("rma-window/src", "lib.rs");
}

#[test]
fn rma_engine() {
    check("rma-engine/src", "lib.rs");
}

#[test]
fn ga_core() {
    check("ga-core/src", "lib.rs");
}

#[test]
fn ga_tensor() {
    check("ga-tensor/src", "lib.rs");
}

#[test]
fn tensor_kernels() {
    check("tensor-kernels/src", "lib.rs");
}

#[test]
fn armci_compat() {
    check("armci-compat/src", "lib.rs");
}

#[test]
fn the_command() {
    check("src", "main.rs");
}

/// Adds `code` to the file `low/b.rs` of a small crate that keeps the rules. Returns the breaches
/// that result.
fn planted(code: &str) -> Vec<String> {
    let files = BTreeMap::from([
        (
            "lib.rs",
            "mod top;\n\nmod low;\nmod peer;\n\nmod base;\n\npub use top::Top as Api;",
        ),
        ("top.rs", "use crate::{base, low::A, peer}; pub struct Top;"),
        ("low/mod.rs", "mod a; mod b; pub use a::A; pub struct Low;"),
        ("low/a.rs", "use super::{Low, b}; pub struct A;"),
        ("low/b.rs", code),
        ("peer.rs", ""),
        ("base.rs", ""),
    ]);
    let found = breaches(&|file| files.get(file).map(|&text| text.into()), "lib.rs");
    found.into_iter().collect()
}

#[test]
fn an_upward_import_is_found_in_every_spelling() {
    for code in [
        "use crate::top::Top;",
        "use crate::{base, top::{self}};",
        "use super::super::top::*;",
        "use crate::Api;",
        "use crate::*; fn f(_: Api) {}",
        "use crate as root; fn f(_: root::Api) {}",
        "fn f() -> Vec<crate::top::Top> {}",
        "fn f() { assert!(crate::Api::is_up()); }",
        "macro_rules! m { () => { use $crate::{base, top}; } }",
        "#[cfg(not(test))] mod inner { fn f() { use crate::top; } }",
    ] {
        assert_eq!(
            planted(code),
            ["low/b.rs uses top, which is not below it"],
            "{code}"
        );
    }
    assert_eq!(
        planted("use crate::peer;"),
        ["low/b.rs uses peer, which is not below it"]
    );
}

#[test]
fn a_circle_in_a_folder_is_found() {
    let circle = [
        "low::a uses low::b in a circle",
        "low::b uses low::a in a circle",
    ];
    for code in [
        "use super::a;",
        "use super::A;",
        "use crate::low; type T = low::A;",
    ] {
        assert_eq!(planted(code), circle, "{code}");
    }
}

#[test]
fn what_the_rules_allow_is_not_reported() {
    for code in [
        "use crate::base; use super::Low;",
        "/// See [`crate::top::Top`].\npub(crate) fn f(top: u8) -> u8 { top }",
        "#[cfg(test)] use crate::top; #[cfg(test)] mod tests { use super::super::A; }",
    ] {
        assert_eq!(planted(code), [""; 0], "{code}");
    }
}
