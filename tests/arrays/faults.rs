//! Unusual machines, files and mistakes.

use crate::files::{FOLDER, new_folder};
use crate::refusals::refused;
use ga_core::prelude::*;
use harness::{Job, on_ranks, run_tool};
use std::{env, fs, process::Command};

/// The test runs itself again, in a mount namespace where the first core seems to have a single
/// cache, of level 4.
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
        // `eigh` comes before `matmul`, so that the process's first matrix product is made inside
        // `faer`.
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
        let huge = folder.join("huge.npy");
        let deep = folder.join("deep.npy");
        if world.rank() == 0 {
            fs::write(&huge, b"\x93NUMPY\x02\x00\xf0\xff\xff\xff{").unwrap();
            let start = b"\x93NUMPY\x01\x00\x01\x20";
            fs::write(&deep, [&start[..], &[b'('; 0x2000], b"\n"].concat()).unwrap();
        }
        let pages = fs::read_to_string("/proc/self/statm").unwrap();
        let pages: u64 = pages.split(' ').next().unwrap().parse().unwrap();
        let rlim_cur = pages * 4096 + (1 << 30);
        let rlim_max = rlim_cur;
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
        let world = ga_core::init()?;
        let path = folder.join("a.npy");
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

/// Rank 0 makes `call`, which is the collective `name` at `line` of this file. Rank 1 sums `other`
/// instead. Both ranks must get an error that names rank 0's call and its line.
fn assert_call_is_named(
    other: &GlobalArray1<f64>,
    name: &str,
    line: u32,
    call: impl FnOnce() -> ga_core::Result<()>,
) {
    let outcome = if other.group().rank() == 0 {
        call()
    } else {
        other.sum().map(drop)
    };
    let Err(ga_core::Error::Disagreement { first, .. }) = &outcome else {
        panic!("{name} did not find that the ranks disagree: {outcome:?}");
    };
    let site = format!(" in {name} at {}:{line}:", file!());
    assert!(first.contains(&site), "{first:?} lacks {site:?}");
}

/// Every call here finds the mismatch in its first exchange, so the ranks stay in step. The plain
/// collectives of a group, such as `sync`, end the job on a mismatch, and so cannot be listed.
#[test]
fn every_collective_names_itself() {
    let folder = new_folder("names");
    let run = || -> ga_core::Result<()> {
        let world = ga_core::init()?;
        let other = GlobalArray1::<f64>::zeros(&world, 4)?;
        // `a`, `x` and `mask` are only read. `b` and `y` are written to.
        let a = GlobalArray2::<f64>::eye(&world, 4)?;
        let mut b = a.duplicate()?;
        let x = GlobalArray1::<f64>::zeros(&world, 4)?;
        let mut y = x.duplicate()?;
        let mask = GlobalArray1::<i32>::zeros(&world, 4)?;
        let sparse = SparseMatrix::<f64>::from_triplets(&world, (4, 4), [(0, 0, 1.0)])?;
        let mut counter = world.task_counter(4)?;
        // No call gets as far as opening this file.
        let path = folder.join("absent");

        // Each use must fit on one line, because the error must name the line on which the use starts.
        macro_rules! check {
            ($name:literal, $call:expr) => {
                assert_call_is_named(&other, $name, line!(), || $call.map(drop))
            };
        }

        check!("zeros", GlobalArray1::<f64>::zeros(&world, 4));
        check!("zeros_like", GlobalArray2::<f64>::zeros_like(&a));
        check!("from_elem", GlobalArray::from_elem(&world, 4, 1.0));
        let from_shape_fn = GlobalArray1::<usize>::from_shape_fn;
        check!("from_shape_fn", from_shape_fn(&world, 4, |i| i));
        check!("from_array", GlobalArray::from_array(&world, &array![1.0]));
        check!("eye", GlobalArray2::<f64>::eye(&world, 4));
        check!("duplicate", a.duplicate());
        check!("to_shape", a.to_shape(16));

        check!("fill", b.fill(1.0));
        check!("assign", b.assign(&a));
        check!("copy", world.copy(Some(&a), Some(&mut b)));
        check!("scale", b.scale(2.0));
        check!("scaled_add", b.scaled_add(2.0, &a));
        check!("assign_sum", b.assign_sum(1.0, &a, 1.0, &a));
        check!("assign_zip", b.assign_zip(&a, &a, f64::max));
        check!("mapv", a.mapv(f64::abs));
        check!("mapv_inplace", b.mapv_inplace(f64::abs));
        check!("indexed_mapv_inplace", b.indexed_mapv_inplace(|_, v| v));
        check!("zip_mut_with", b.zip_mut_with(&a, |_, _| ()));

        check!("sum", a.sum());
        check!("mean", a.mean());
        check!("min", a.min());
        check!("max", a.max());
        check!("dot", x.dot(&x));
        check!("conj_dot", x.conj_dot(&x));
        check!("norm_l1", a.norm_l1());
        check!("norm_l2", a.norm_l2());
        check!("norm_max", a.norm_max());
        check!("sum_axis", a.sum_axis(Axis(0)));
        check!("mean_axis", a.mean_axis(Axis(0)));
        check!("min_axis", a.min_axis(Axis(0)));
        check!("max_axis", a.max_axis(Axis(0)));
        check!("fold_axis", a.fold_axis(Axis(0), 0.0, |sum, v| sum + v));
        check!("map_axis", a.map_axis(Axis(0), |lane| lane.len()));
        check!("scan", y.scan(f64::max));
        check!("scan_segments", y.scan_segments(&mask, f64::max));
        check!("pack", x.pack(&mask));
        check!("unpack", y.unpack(&mask, &x));

        check!("diag", a.diag());
        check!("trace", a.trace());
        check!("fill_diag", b.fill_diag(1.0));
        check!("shift_diag", b.shift_diag(1.0));
        check!("assign_diag", b.assign_diag(&x));
        check!("add_diag", b.add_diag(&x));
        check!("scale_rows", b.scale_rows(&x));
        check!("scale_columns", b.scale_columns(&x));
        check!("symmetrize", b.symmetrize());
        check!("gemm", b.gemm(1.0, &a, &a, 0.0));
        check!("gemv", y.gemv(1.0, &a, &x, 0.0));
        check!("matmul", a.matmul(&a));
        check!("contract", b.contract("ik,kj->ij", 1.0, &a, &a, 0.0));
        check!("add_einsum", b.add_einsum("ik,kj->ij", 1.0, (&a, &a)));
        check!("einsum", einsum::<GlobalArray2<f64>>("ik,kj->ij", (&a, &a)));

        check!("solve", a.solve(&x));
        check!("solve_lstsq", a.solve_lstsq(&x));
        check!("inverse", a.inverse());
        check!("cholesky", a.cholesky());
        check!("eigh", a.eigh());
        check!("eigh_generalized", a.eigh_generalized(&a));
        check!("qr", a.qr());
        check!("svd", a.svd());
        check!("Lu::new", Lu::new(&a));
        check!("Cholesky::new", Cholesky::new(&a));
        check!("Qr::new", Qr::new(&a));
        let lu = Lu::new(&a)?;
        check!("solve", lu.solve(&x));
        check!("rcond", lu.rcond());
        check!("determinant", lu.determinant());
        check!("log_determinant", lu.log_determinant());
        let cholesky = Cholesky::new(&a)?;
        check!("solve", cholesky.solve(&x));
        check!("rcond", cholesky.rcond());
        check!("determinant", cholesky.determinant());
        check!("log_determinant", cholesky.log_determinant());
        let qr = Qr::new(&a)?;
        check!("solve", qr.solve(&x));
        check!("rcond", qr.rcond());
        check!("determinant", qr.determinant());
        check!("log_determinant", qr.log_determinant());

        check!("transpose", sparse.transpose());
        check!("balanced", sparse.balanced());
        check!("matmul", sparse.matmul(&sparse));
        check!("spmv", y.spmv(1.0, &sparse, &x, 0.0));
        check!("spmv_transposed", y.spmv_transposed(1.0, &sparse, &x, 0.0));
        check!("spmm", b.spmm(1.0, &sparse, &a, 0.0));

        check!("save", a.save(&path));
        check!("load", GlobalArray2::<f64>::load(&world, &path));
        check!("load_from", b.load_from(&path));
        check!("npy_header", world.npy_header(&path));
        check!("open", NpzReader::open(&world, &path));
        check!("load_npz", SparseMatrix::<f64>::load_npz(&world, &path));

        check!("local", a.local(|_| ()));
        check!("local_mut", b.local_mut(|_| ()));
        check!("update_ghosts", b.update_ghosts());
        check!("update_ghosts_with", b.update_ghosts_with(|_| Ok(())));
        check!("mutexes", world.mutexes(1));
        check!("task_counter", world.task_counter(4));
        check!("reset", counter.reset());
        Ok(())
    };
    on_ranks([Job::ranks(2).env(FOLDER, folder.display())], || {
        run().unwrap()
    });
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
