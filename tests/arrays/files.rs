//! `.npy` files: against NumPy, between distributions, and when things go wrong.

use crate::random::{Number, Random};
use crate::refusals::refused;
use ga_core::Result;
use ga_core::prelude::*;
use harness::{Job, on_ranks, run_tool, scratch};
use std::path::{Path, PathBuf};
use std::{env, fs, process::Command};

/// The environment variable that tells a test's ranks where the test's folder is.
pub const FOLDER: &str = "TEST_FOLDER";
/// Debian's Python, which can import the package `python3-numpy`.
const PYTHON: &str = "/usr/bin/python3";

pub fn shared_folder() -> PathBuf {
    env::var_os(FOLDER).unwrap().into()
}

/// In the test's own process, makes an empty folder. In a rank, returns the folder that the rank's
/// test made.
pub fn new_folder(name: &str) -> PathBuf {
    env::var_os(FOLDER).map(PathBuf::from).unwrap_or_else(|| {
        let folder = scratch().join(format!("arrays {name}"));
        fs::remove_dir_all(&folder).ok();
        fs::create_dir(&folder).unwrap();
        folder
    })
}

pub fn round_trip(world: &Group, random: &mut Random) -> Result<()> {
    let path = scratch().join(format!("{}.npy", world.broadcast(0, std::process::id())?));
    let shape = random.shape();
    let mut from = random.operand::<f64>(world, &shape)?;
    let mut to = random.operand::<f64>(world, &shape)?;
    from.with(|from, saved| {
        from.save(&path)?;
        assert_eq!(GlobalArrayD::<f64>::load(world, &path)?.to_array()?, saved);
        to.with(|to, mut model| to.load_from(&path).map(|()| model.assign(&saved)))
    })?;
    to.pair.check();
    fs::remove_file(path).ok();
    Ok(())
}

const MODEL: &str = "
import numpy as np, itertools
def model(kind):
    a = np.arange(105).reshape(3, 5, 7)
    return (a - 1j * a if 'c' in kind else a).astype(kind)
kinds = 'i4 i8 f4 f8 c8 c16'.split()
";

const WRITE: &str = "
for kind, order, end, version in itertools.product(kinds, 'CF', '<>', (1, 2, 3)):
    with open(f'{kind}{order}{end}{version}.npy', 'wb') as file:
        np.lib.format.write_array(file, model(end + kind).copy(order), (version, 0))
np.save('uint64.npy', model('>u8'))
np.save('float16.npy', model('f2'))
large = model('i8').copy('F')
large[1, 2, 3] = large[0, 2, 4] = 2**53 + 1
np.save('large.npy', large)
old = open('f8C<1.npy', 'rb').read().replace(b'(3, 5, 7), }   ', b'(3L, 5L, 7L), }')
assert b'7L' in old
open('python2.npy', 'wb').write(old)
import zipfile
with zipfile.ZipFile('bare.npz', 'w') as archive:
    archive.write('uint64.npy', 'counts')
    archive.writestr('notes', 'no array')
np.save('empty.npy', np.zeros((4, 0)))
np.save('scalar.npy', 1.0)
np.save('records.npy', np.zeros(3, [('x', 'f8')]))
np.savez('archive.npz', model('f8'))
whole = open('f8C<1.npy', 'rb').read()
for name, size in ('short', -1), ('headless', 40), ('nothing', 0):
    open(name + '.npy', 'wb').write(whole[:size])
";

const READ: &str = "
for kind in kinds:
    found = np.load(f'ours-{kind}.npy')
    assert found.dtype == kind and np.array_equal(found, model(kind).T), kind
assert np.load('ours-empty.npy').shape == (4, 0)
assert np.array_equal(np.load('ours-vector.npy'), model('f8')[1, 2, ::-2])
";

fn numpy(folder: &Path, script: &str) {
    run_tool(
        Command::new(PYTHON)
            .current_dir(folder)
            .args(["-c", &[MODEL, script].concat()]),
    );
}

fn exchange<T: Number>(world: &Group, kind: &str) -> Result<()> {
    let model = Array1::from_iter((0..105).map(|x| T::of(x, -x)));
    let mut random = Random::new(kind);
    for form in ["C<", "C>", "F<", "F>"] {
        for version in 1..=3 {
            let mut a = GlobalArray3::<T>::zeros(world, random.layout(world, Ix3(3, 5, 7)))?;
            a.load_from(format!("{kind}{form}{version}.npy"))?;
            assert!(a.to_array()?.iter().eq(&model), "{kind}{form}{version}");
        }
    }
    GlobalArray3::<T>::load(world, format!("{kind}F>1.npy"))?
        .t()
        .save(format!("ours-{kind}.npy"))
}

fn with_numpys_files(world: &Group) -> Result<()> {
    exchange::<i32>(world, "i4")?;
    exchange::<i64>(world, "i8")?;
    exchange::<f32>(world, "f4")?;
    exchange::<f64>(world, "f8")?;
    exchange::<Complex32>(world, "c8")?;
    exchange::<Complex64>(world, "c16")?;
    GlobalArrayD::<f64>::load(world, "empty.npy")?.save("ours-empty.npy")?;

    let mut a = GlobalArray3::<f64>::load(world, "f8C<1.npy")?;
    let expected = a.to_array()?;
    for name in ["i8F>1.npy", "uint64.npy", "float16.npy", "python2.npy"] {
        assert_eq!(
            GlobalArray3::<f64>::load(world, name)?.to_array()?,
            expected,
            "{name}"
        );
    }
    let mut bare = NpzReader::open(world, "bare.npz")?;
    assert_eq!(bare.names(), ["counts"]);
    assert_eq!(bare.load::<f64, Ix3>("counts")?.to_array()?, expected);
    for (name, phrase) in [
        (
            "large.npy",
            "f64 cannot hold the value 9007199254740993 at index [1, 2, 3]. Load it as i64, or convert",
        ),
        (
            "c8C<1.npy",
            "the value 1.0-1.0j at index [0, 0, 1]. Load it as Complex64",
        ),
        ("records.npy", "wrong type: the file holds [('x', '<f8')]"),
        (
            "empty.npy",
            "wrong rank: the file has 2 axes, [4, 0], but the array has 3",
        ),
        ("scalar.npy", "wrong rank: the file has 0 axes"),
        (
            "short.npy",
            "truncated: shape [3, 5, 7] needs 840 bytes of data, but it holds 839",
        ),
        ("headless.npy", "truncated"),
        ("nothing.npy", "truncated"),
        ("archive.npz", "not a .npy file"),
        ("missing.npy", "missing.npy: No such file"),
    ] {
        refused(a.load_from(name), phrase);
    }
    assert_eq!(a.to_array()?, expected);
    refused(
        a.t_mut().load_from("f8C<1.npy"),
        "expected [7, 5, 3], found [3, 5, 7]",
    );
    refused(a.save("no/such.npy"), "no/such.npy: No such file");
    refused(
        a.save(format!("{}.npy", world.rank())),
        "the ranks disagree",
    );
    a.slice(s![1, 2, ..;-2])?.save("ours-vector.npy")
}

/// In one folder, runs NumPy's script `write`, then `body` on three ranks, and then the script `read`.
pub fn between_scripts(name: &str, write: &str, body: fn(&Group) -> Result<()>, read: &str) {
    let folder = new_folder(name);
    if env::var_os(FOLDER).is_none() {
        let probe = Command::new(PYTHON)
            .args(["-c", "import numpy, scipy"])
            .output();
        if !probe.is_ok_and(|probe| probe.status.success()) {
            return harness::skip("python3-numpy or python3-scipy is not installed");
        }
        numpy(&folder, write);
    }
    on_ranks([Job::over_ucx("AAB").env(FOLDER, folder.display())], || {
        env::set_current_dir(&folder).unwrap();
        body(&ga_core::init().unwrap()).unwrap();
    });
    numpy(&folder, read);
}

#[test]
fn numpy_reads_ours_and_we_read_numpys() {
    between_scripts("numpy", WRITE, with_numpys_files, READ);
}

/// Limits the size of the files that the last rank may write. The limit makes the rank's first save
/// fail, and kills the rank during its second save.
#[test]
fn a_failed_or_killed_save_leaves_the_old_file_whole() {
    let folder = new_folder("failures");
    let path = folder.join("state.npy");
    let copy = folder.join("copy.npy");
    let outcome = Job::ranks(2).env(FOLDER, folder.display()).run_test(|| {
        let world = ga_core::init().unwrap();
        let mut a = GlobalArray::from_elem(&world, 10_000, 1.0).unwrap();
        a.save(&path).and(a.save(&copy)).and(a.fill(2.0)).unwrap();
        let limit = |on_excess, resource, most| {
            let rlim_cur = most;
            let rlim_max = most;
            // SAFETY: both calls get valid values, and no handler is installed.
            unsafe {
                libc::signal(libc::SIGXFSZ, on_excess);
                assert_eq!(
                    libc::setrlimit(resource, &libc::rlimit { rlim_cur, rlim_max }),
                    0
                );
            }
        };
        if world.rank() == 1 {
            limit(libc::SIG_IGN, libc::RLIMIT_FSIZE, 50_000);
        }
        refused(a.save(&path), "File too large (os error 27) (on rank 1)");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        println!("rank {} saw the failure", world.rank());
        if world.rank() == 1 {
            limit(libc::SIG_DFL, libc::RLIMIT_CORE, 0);
        }
        let _ = a.save(&path);
    });
    outcome.assert_failure(&["rank 0 saw the failure", "rank 1 saw the failure"]);
    assert_eq!(
        fs::read_dir(&folder).unwrap().count(),
        3,
        "a killed save's draft"
    );
    assert!(fs::read(path).unwrap() == fs::read(copy).unwrap());
}
