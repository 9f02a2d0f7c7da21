//! Unusual machines, files and mistakes.

use crate::files::{FOLDER, new_folder};
use crate::refusals::refused;
use ga_core::prelude::*;
use harness::{Job, on_ranks, root, run_tool};
use std::{env, fs, process::Command};

/// Runs again in a mount namespace in which the first core has one cache, of level 4.
#[test]
fn products_work_beside_a_level_4_cache() {
    const CACHES: &str = "/sys/devices/system/cpu/cpu0/cache";
    if env::var_os(FOLDER).is_some() {
        let level = fs::read_to_string(format!("{CACHES}/index0/level"));
        assert_eq!(level.unwrap(), "4\n");
        let world = ga_core::init().unwrap();
        let a = GlobalArray::from_elem(&world, (90, 90), 1.0).unwrap();
        let mut b =
            GlobalArray::from_shape_fn(&world, (90, 90), |(i, j)| f64::from(i == j)).unwrap();
        // The first product is inside `faer`.
        b.scaled_add(1.0, &a).unwrap();
        assert!((b.eigh().unwrap().0[89] - 91.0).abs() < 1e-10);
        assert_eq!(a.matmul(&a).unwrap().sum(), Ok(729_000.0));
        return;
    }
    if !fs::exists(CACHES).unwrap() {
        return harness::skip("Linux lists no caches here");
    }
    let folder = new_folder("caches");
    fs::create_dir(folder.join("index0")).unwrap();
    for (name, text) in [
        ("level", "4"),
        ("type", "Unified"),
        ("shared_cpu_list", "0"),
    ] {
        fs::write(folder.join("index0").join(name), format!("{text}\n")).unwrap();
    }
    let script = format!(r#"mount --bind "${FOLDER}" {CACHES} && exec "$0" --exact "$1""#);
    let output = run_tool(
        Command::new("timeout")
            .args(["60", "unshare", "--map-root-user", "--mount", "sh", "-c"])
            .args([script.into(), env::current_exe().unwrap()])
            .arg(std::thread::current().name().unwrap())
            .env(FOLDER, folder),
    );
    assert!(output.contains("1 passed"), "{output}");
}

#[test]
fn a_huge_header_is_refused_in_little_address_space() {
    let folder = new_folder("headers");
    on_ranks([Job::ranks(2).env(FOLDER, folder.display())], || {
        let world = ga_core::init().unwrap();
        let (huge, deep) = (folder.join("huge.npy"), folder.join("deep.npy"));
        if world.rank() == 0 {
            fs::write(&huge, b"\x93NUMPY\x02\x00\xf0\xff\xff\xff{").unwrap();
            let start = b"\x93NUMPY\x01\x00\x01\x20";
            fs::write(&deep, [&start[..], &[b'('; 0x2000], b"\n"].concat()).unwrap();
        }
        let pages = fs::read_to_string("/proc/self/statm").unwrap();
        let pages: u64 = pages.split(' ').next().unwrap().parse().unwrap();
        let [rlim_cur, rlim_max] = [pages * 4096 + (1 << 30); 2];
        // SAFETY: the pointer is to a valid limit.
        let status =
            unsafe { libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur, rlim_max }) };
        assert_eq!(status, 0);
        let load = |path| GlobalArray1::<f64>::load(&world, path);
        refused(load(&huge), "its header claims 4294967280 bytes");
        refused(load(&deep), "nests");
    });
}

#[test]
fn a_file_with_no_axes_loads_and_ghost_cells_stay() {
    let folder = new_folder("scalars");
    let run = || {
        let (world, path) = (ga_core::init()?, folder.join("a.npy"));
        let mut a = GlobalArray::from_shape_fn(&world, Layout::new(5).ghosts(1), |i| i as f64)?;
        a.slice(s![3])?.save(&path)?;
        a.slice_mut(s![0])?.load_from(&path)?;
        assert_eq!(a.to_array()?, array![3.0, 1.0, 2.0, 3.0, 4.0]);
        let mut alone = GlobalArray::<f64, Ix0>::load(&world, &path)?;
        alone.update_ghosts().and(alone.scale(2.0))?;
        assert_eq!((alone.sum()?, alone.to_array()?), (6.0, arr0(6.0)));
        assert_eq!(GlobalArrayD::<f64>::load(&world, &path)?.ndim(), 0);

        assert_eq!((world.sum(1_usize)?, world.sum(2_u8)?), (3, 6));

        a.save(&path)?;
        a.local_mut(|blocks| blocks[0].with_ghosts_mut().fill(9.0))?;
        a.load_from(&path)?;
        assert_eq!(a.sum()?, 13.0);
        a.local(|blocks| assert_eq!(blocks[0].with_ghosts()[0], 9.0))
    };
    on_ranks([Job::ranks(3).env(FOLDER, folder.display())], || {
        run().unwrap()
    });
}

#[test]
fn a_mismatch_names_the_users_call_and_line() {
    let line = line!();
    let outcome = Job::ranks(2).time_limit(60).run_test(|| {
        let world = ga_core::init().unwrap();
        let a = GlobalArray1::<f64>::zeros(&world, 8).unwrap();
        let error = match world.rank() {
            0 => a.norm_l2().unwrap_err(),
            _ => a.sum().unwrap_err(),
        };
        println!("{error}");
        match world.rank() {
            0 => drop(a.dot(&a)),
            _ => drop(world.sum(1.0)),
        }
    });
    let site = |name, below| format!("{name} at {}:{}:", file!(), line + below);
    outcome.assert_failure(&[&site("norm_l2", 5), &site("sum", 6), "mismatched"]);
    let named = [site("dot", 10), site("sum", 11)].map(|site| outcome.output.contains(&site));
    assert!(named.contains(&true), "{}", outcome.output);
}

/// Each function whose doc calls it collective must pass its caller's place to the engine.
#[test]
fn every_collective_names_itself() {
    let (mut folders, mut checked) = (vec![root().join("ga-core/src")], 0);
    while let Some(path) = folders.pop() {
        let Ok(source) = fs::read_to_string(&path) else {
            folders.extend(fs::read_dir(path).unwrap().map(|file| file.unwrap().path()));
            continue;
        };
        for item in source.split("\n\n").collect::<Vec<_>>() {
            let Some((docs, rest)) = item.split_once("pub fn ") else {
                continue;
            };
            let name = rest.split(['(', '<']).next().unwrap();
            if docs.contains(" Collective") && !source.contains("pub(super) struct") {
                let entered = rest
                    .split_once("Call::enter(\"")
                    .and_then(|(_, rest)| rest.split_once('"'));
                let entered = entered.and_then(|(call, _)| call.rsplit("::").next());
                let enters = entered == Some(name) || name == "split";
                assert!(docs.contains("#[track_caller]") && enters, "{name}");
                checked += 1;
            }
        }
    }
    assert!(checked > 40, "only {checked} were found");
}

#[test]
fn the_profile_counts_reads_of_mapped_memory() {
    let folder = new_folder("profile");
    let path = folder.join("profile.json");
    let job = Job::ranks(2).env(FOLDER, folder.display());
    on_ranks([job.env("GA_RS_PROFILE", path.display())], || {
        let world = ga_core::init().unwrap();
        let on = |rank| Layout::new((10, 10)).on_ranks([rank]);
        let mut a = GlobalArray2::<f64>::zeros(&world, on(0)).unwrap();
        let b = GlobalArray2::zeros(&world, on(1)).unwrap();
        let own = a.duplicate().unwrap();
        a.scaled_add(1.0, &b).and(a.assign(&b.t())).unwrap();
        a.gemm(1.0, &own, &b, 0.0).unwrap();
    });
    let profile: serde_json::Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let expected = r#"[{"operation": "get", "target": 1, "calls": 3, "bytes": 2400}]"#;
    let expected: serde_json::Value = expected.parse().unwrap();
    assert_eq!(profile["ranks"][0]["traffic"], expected);
}
