//! Files that earlier releases wrote, which every later release must still read.
//!
//! The files in `files/` never change. They are three saved arrays, a checkpoint, and the profile of
//! a C program that ran as three ranks on two hosts.

use ga_core::prelude::*;
use harness::{Job, on_ranks, root, run_tool, scratch};
use std::path::PathBuf;
use std::process::Command;

fn file(name: &str) -> PathBuf {
    root().join("tests/compatibility/files").join(name)
}

fn assert_file_holds<T: ga_core::Element, D: Dimension>(
    world: &Group,
    name: &str,
    values: Array<T, D>,
) {
    let mut array = GlobalArray::<T, D>::load(world, file(name)).unwrap();
    assert_eq!(array.to_array().unwrap(), values);
    array.fill(T::zeroed()).unwrap();
    array.load_from(file(name)).unwrap();
    assert_eq!(array.to_array().unwrap(), values);
}

#[test]
fn saved_arrays_load() {
    on_ranks([Job::ranks(3)], || {
        let world = ga_core::init().unwrap();
        let matrix = Array::from_shape_fn((5, 7), |(i, j)| i as f64 - j as f64 / 4.0);
        let cube = Array::from_shape_fn((2, 3, 4), |(i, j, k)| (100 * i + 10 * j + k) as i32);
        let wave = Array::from_shape_fn(6, |i| Complex32::new(i as f32, -0.5));
        assert_file_holds(&world, "matrix.npy", matrix);
        assert_file_holds(&world, "cube.npy", cube);
        assert_file_holds(&world, "wave.npy", wave);
    });
}

#[test]
fn checkpoint_loads() {
    on_ranks([Job::ranks(2)], || {
        let world = ga_core::init().unwrap();
        let mut saved = NpzReader::open(&world, file("checkpoint.npz")).unwrap();
        let matrix = saved.load::<f64, Ix2>("matrix").unwrap();
        let expected = Array::from_shape_fn((3, 4), |(i, j)| i as f64 - j as f64 / 4.0);
        assert_eq!(matrix.to_array().unwrap(), expected);
        assert_eq!(saved.scalar::<i64>("step").unwrap(), 7);
    });
}

#[test]
fn profile_is_reported() {
    let folder = scratch().join("released-profile");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::copy(file("profile.json"), folder.join("run.json")).unwrap();
    let mut report = Command::new(env!("CARGO_BIN_EXE_ga-rs"));
    let text = run_tool(report.args(["report", "run.json"]).current_dir(&folder));
    assert!(text.contains("Of the 3.45 KiB moved, 66%"), "{text}");
    let page = std::fs::read_to_string(folder.join("run.html")).unwrap();
    for word in ["released", "3 ranks", "served", "accumulate"] {
        assert!(page.contains(word), "the page lacks {word}");
    }
}
