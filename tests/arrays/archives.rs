//! Conversions of type, `.npz` files and checkpoints.

use crate::files::{FOLDER, between_scripts, new_folder};
use crate::random::{Number, Random};
use crate::refusals::refused;
use ga_core::prelude::*;
use ga_core::{Error, Result};
use harness::{Job, on_ranks, root, scratch};
use std::io::ErrorKind;
use std::{env, fs};

pub fn round_trip(world: &Group, random: &mut Random) -> Result<()> {
    let path = scratch().join(format!("{}.npz", world.broadcast(0, std::process::id())?));
    let shape = random.shape();
    let other = random.pair::<i32, _>(world, Ix2(3, 30_000))?;
    let mut from = random.operand::<f64>(world, &shape)?;
    let mut to = random.operand::<Complex64>(world, &shape)?;
    from.with(|from, saved| {
        let checkpoint = Checkpoint::new()
            .array("a", from)
            .array("é/b", &other.global);
        checkpoint.scalar("step", i64::MAX).save(world, &path)?;
        let mut file = NpzReader::open(world, &path)?;
        assert_eq!(file.names(), ["a", "é/b", "step"]);
        assert_eq!(
            (file.header("a")?.shape, file.scalar("step")?),
            (shape.clone(), i64::MAX)
        );
        assert_eq!(file.load::<i32, Ix2>("é/b")?.to_array()?, other.model);
        to.with(|to, mut model| {
            file.load_into("a", to)
                .map(|()| model.assign(&saved.mapv(Complex64::from)))
        })
    })?;
    to.pair.check();
    fs::remove_file(path).ok();
    Ok(())
}

const WRITE: &str = "
every = 'b1 i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16'.split()
arrays = {kind: model('>' + kind).copy('F') for kind in every}
for kind in every:
    np.save(kind, arrays[kind])
np.savez('stored', **arrays)
np.savez_compressed('deflated', **arrays, energy=-1.5)
whole = open('stored.npz', 'rb').read()
at = whole.index(b'f8.npy') + 400
open('damaged.npz', 'wb').write(whole[:at] + b'!' + whole[at + 1:])
open('short.npz', 'wb').write(whole[:-30])
";

const READ: &str = "
ours = np.load('ours.npz')
assert list(ours) == ['a', 'step'] and ours['step'] == 7 and ours['step'].dtype == 'i4'
assert np.array_equal(ours['a'], model('f8').T)
";

fn convert<T: Number>(world: &Group) -> Result<()> {
    let mut archives = [
        NpzReader::open(world, "stored.npz")?,
        NpzReader::open(world, "deflated.npz")?,
    ];
    for kind in archives[0].names().to_vec() {
        let [stored, deflated] = archives
            .each_mut()
            .map(|archive| archive.load::<T, Ix3>(&kind));
        for loaded in [
            GlobalArray::load(world, format!("{kind}.npy")),
            stored,
            deflated,
        ] {
            if kind.starts_with('c') && T::of(0, 1) == T::of(0, 0) {
                refused(
                    loaded,
                    "cannot hold the value 35.0-35.0j at index [1, 0, 0]",
                );
                continue;
            }
            let value = |x: i8| {
                T::of(
                    if kind == "b1" { x.min(1) } else { x },
                    if kind.starts_with('c') { -x } else { 0 },
                )
            };
            assert!(
                loaded?.to_array()?.into_iter().eq((0..105).map(value)),
                "{kind}"
            );
        }
    }
    Ok(())
}

fn kind_of<V>(outcome: Result<V>) -> ErrorKind {
    match outcome.err() {
        Some(Error::File { kind, .. } | Error::Io { kind, .. }) => kind,
        other => panic!("{other:?} is no error of a file"),
    }
}

fn with_numpys_files(world: &Group) -> Result<()> {
    convert::<i32>(world)?;
    convert::<i64>(world)?;
    convert::<f32>(world)?;
    convert::<f64>(world)?;
    convert::<Complex32>(world)?;
    convert::<Complex64>(world)?;
    let header = world.npy_header("u2.npy")?;
    assert_eq!(
        (header.shape, &*header.dtype, header.fortran_order),
        (vec![3, 5, 7], ">u2", true)
    );
    assert_eq!(
        NpzReader::open(world, "deflated.npz")?.scalar("energy"),
        Ok(-1.5)
    );

    let mut a = GlobalArray3::<f64>::load(world, "f8.npy")?;
    let mut damaged = NpzReader::open(world, "damaged.npz")?;
    assert_eq!(
        kind_of(damaged.load_into("f8", &mut a)),
        ErrorKind::InvalidData
    );
    refused(
        damaged.load::<f64, Ix3>("f8"),
        "damaged.npz/f8: Invalid checksum",
    );
    refused(
        damaged.header("f16"),
        "no such array: the file has [\"b1\", ",
    );
    refused(
        damaged.load_into("f4", &mut a.t_mut()),
        "expected [7, 5, 3]",
    );
    for name in ["short.npz", "f8.npy"] {
        assert_eq!(
            kind_of(NpzReader::open(world, name)),
            ErrorKind::InvalidData
        );
    }
    assert_eq!(
        kind_of(NpzReader::open(world, "missing.npz")),
        ErrorKind::NotFound
    );
    assert_eq!(kind_of(a.load_from("missing.npy")), ErrorKind::NotFound);
    assert_eq!(kind_of(a.load_from(".")), ErrorKind::IsADirectory);
    assert_eq!(
        kind_of((|| Ok(fs::read("missing")?))()),
        ErrorKind::NotFound
    );

    let save = |checkpoint: Checkpoint| checkpoint.save(world, "ours.npz");
    save(Checkpoint::new().array("a", &a.t()).scalar("step", 7))?;
    refused(
        save(Checkpoint::new().array("a", &a).scalar("a", 1)),
        "two entries named \"a\"",
    );
    refused(
        save(Checkpoint::new().scalar("step", world.rank() as i32)),
        "step = [01, 00, 00, 00]",
    );
    Ok(())
}

#[test]
fn types_convert_without_loss_and_numpy_reads_a_checkpoint() {
    between_scripts("archives", WRITE, with_numpys_files, READ);
}

/// Each job first checks the checkpoint that the previous job left. The job then saves one
/// checkpoint after another, until a thread kills rank 0 at a random moment.
#[test]
fn a_checkpoint_survives_a_kill_at_any_point() {
    let folder = new_folder("kills");
    let run = || -> Result<()> {
        let world = ga_core::init()?;
        let path = folder.join("state.npz");
        let mut arrays = [
            GlobalArray1::<i64>::zeros(&world, 200_000)?,
            GlobalArray::zeros(&world, 300)?,
        ];
        if let Ok(mut saved) = NpzReader::open(&world, &path) {
            let step: i64 = saved.scalar("step")?;
            for (name, array) in ["a", "b"].into_iter().zip(&mut arrays) {
                saved.load_into(name, array)?;
                assert_eq!((array.min()?.0, array.max()?.0), (step, step));
            }
            println!("the checkpoint was whole");
        }
        for step in 0.. {
            arrays.iter_mut().try_for_each(|array| array.fill(step))?;
            let checkpoint = Checkpoint::new()
                .array("a", &arrays[0])
                .array("b", &arrays[1]);
            checkpoint.scalar("step", step).save(&world, &path)?;
            if (step, world.rank()) == (0, 0) {
                let delay = 20_000 + Random::new(env::var("KILL").ok()).below(20_000);
                std::thread::spawn(move || {
                    std::thread::sleep(std::time::Duration::from_micros(delay as u64));
                    // SAFETY: the call has no preconditions.
                    unsafe { libc::raise(libc::SIGKILL) }
                });
            }
        }
        Ok(())
    };
    for (number, ranks) in [2, 3, 1, 2].into_iter().enumerate() {
        let job = Job::ranks(ranks)
            .env(FOLDER, folder.display())
            .env("KILL", number);
        let outcome = job.time_limit(60).run_test(|| run().unwrap());
        assert!(!outcome.output.contains("panicked"), "{}", outcome.output);
        outcome.assert_failure(&["the checkpoint was whole"][..number.min(1)]);
    }
}

/// A checksum covers the whole of an array in an `.npz` archive, so a damaged archive must give an
/// error or the right values. A `.npy` file has no checksum, so loading a damaged `.npy` file need
/// only not panic.
#[test]
fn damage_gives_an_error_or_the_right_values() {
    let folder = new_folder("damage");
    on_ranks([Job::ranks(1).env(FOLDER, folder.display())], || {
        let world = ga_core::init().unwrap();
        let mut random = Random::new("damage");
        let a = GlobalArray::from_shape_fn(&world, (2, 3), |(i, j)| (3 * i + j) as i32).unwrap();
        let npy = folder.join("a.npy");
        let npz = folder.join("a.npz");
        let mut refusals = 0;
        a.save(&npy)
            .and(Checkpoint::new().array("a", &a).save(&world, &npz))
            .unwrap();
        let originals = [&npy, &npz].map(|path| (path, fs::read(path).unwrap()));
        for _ in 0..600 {
            for (path, mut bytes) in originals.clone() {
                let at = random.below(bytes.len());
                match random.below(4) {
                    0 => bytes.truncate(at),
                    1 => bytes.insert(at, b"\r\n(9-"[random.below(5)]),
                    _ => bytes[at] = random.below(256) as u8,
                }
                fs::write(path, bytes).unwrap();
            }
            refusals += usize::from(GlobalArray2::<i32>::load(&world, &npy).is_err());
            match NpzReader::open(&world, &npz).and_then(|mut file| file.load::<i32, Ix2>("a")) {
                Ok(loaded) => assert_eq!(loaded.to_array(), a.to_array()),
                Err(_) => refusals += 1,
            }
        }
        assert!(refusals > 600, "only {refusals} were refused");
    });
}

/// The first release's example `restart` wrote this file.
#[test]
fn a_file_of_the_first_release_loads() {
    on_ranks([Job::ranks(2)], || {
        let world = ga_core::init().unwrap();
        let path = root().join("tests/arrays/data/first-release.npy");
        let loaded = GlobalArray2::<i64>::load(&world, path).unwrap();
        let expected = Array::from_shape_fn((50, 70), |(i, j)| 10 * (1 + 70 * i + j) as i64);
        assert_eq!(loaded.to_array(), Ok(expected));
    });
}
