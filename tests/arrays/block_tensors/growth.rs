//! Counts each rank's memory and traffic in the largest term of coupled cluster.

use crate::files::{FOLDER, new_folder};
use ga_core::Result;
use ga_tensor::prelude::*;
use harness::{Job, on_ranks};
use serde_json::Value;

const OCCUPIED: usize = 8;
const VIRTUALS: usize = 128;
const TILE: usize = 16;

fn structures() -> Result<[Structure; 2]> {
    let occupied = Tiling::new(OCCUPIED, TILE)?;
    let virtuals = Tiling::new(VIRTUALS, TILE)?;
    let integrals = Structure::builder([&virtuals; 4])
        .symmetric([1, 0, 2, 3])
        .symmetric([2, 3, 0, 1]);
    let amplitudes =
        Structure::builder([&occupied, &occupied, &virtuals, &virtuals]).symmetric([1, 0, 3, 2]);
    Ok([integrals.build()?, amplitudes.build()?])
}

fn ladder() -> Result<()> {
    let world = ga_core::init()?;
    let [integrals, amplitudes] = structures()?;
    let integrals = BlockTensor::<f64>::zeros(&world, &integrals)?;
    let t2 = BlockTensor::zeros(&world, &amplitudes)?;
    BlockTensor::zeros_like(&t2)?.add_einsum("acbd,ijcd->ijab", 1.0, (&integrals, &t2))
}

#[test]
#[ignore = "slow"]
fn memory_falls_with_the_ranks_and_traffic_is_bounded() {
    let folder = new_folder("growth");
    let path = folder.join("profile.json");
    let [integrals, amplitudes] = structures().unwrap().map(|it| (8 * it.stored_len()) as u64);
    for placement in ["AB", "ABCD", "AAAABBBBCCCCDDDD"] {
        let job = Job::over_ucx(placement).env(FOLDER, folder.display());
        on_ranks([job.env("GA_RS_PROFILE", path.display())], || {
            ladder().unwrap()
        });
        let profile: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let ranks = profile["ranks"].as_array().unwrap();
        let traffic_of = |(number, rank): (usize, &Value)| {
            let entries = rank["traffic"].as_array().unwrap().iter();
            let remote = entries.filter(|entry| entry["target"] != number);
            remote
                .map(|entry| entry["bytes"].as_u64().unwrap())
                .sum::<u64>()
        };
        let traffic = ranks.iter().enumerate().map(traffic_of).max().unwrap();
        let memory = ranks
            .iter()
            .map(|rank| rank["peak_global_bytes"].as_u64().unwrap())
            .max()
            .unwrap();
        let share = (integrals + 2 * amplitudes) / ranks.len() as u64;
        println!(
            "{} ranks: a share is {share} bytes, and a rank holds at most {memory} and moves at most {traffic}",
            ranks.len()
        );
        assert!(memory < share + share / 20);
        assert!(traffic < 2 * amplitudes + share / 4);
    }
}
