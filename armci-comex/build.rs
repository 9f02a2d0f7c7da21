//! Picks ComEx's interface. A Cargo feature could not, since one build makes both libraries.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cfg=comex");
}
