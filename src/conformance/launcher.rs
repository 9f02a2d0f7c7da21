//! Starts one job through the user's launcher, under a time limit.

use crate::Result;
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const LINES_KEPT: usize = 40;
const LONGEST_LINE: u64 = 1 << 16;
/// How long a launcher has to end its ranks, and stray ranks have to close their output.
const GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(5);

pub struct Launcher {
    words: Vec<String>,
    limit: Duration,
}

pub struct Ending {
    /// `None` if the time limit passed.
    pub status: Option<ExitStatus>,
    pub last_lines: String,
}

fn lines_of(pipe: PipeReader) -> Receiver<String> {
    let (sender, receiver) = mpsc::sync_channel(256);
    thread::spawn(move || {
        let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
        while let Ok(1..) = pipe
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
        {
            if sender
                .send(String::from_utf8_lossy(&line).trim_end().into())
                .is_err()
            {
                return;
            }
            line.clear();
        }
    });
    receiver
}

/// This command holds libarmci, which has raised MPI's thread level since. Each test decides on its own.
fn environment_at_start() -> io::Result<Vec<(OsString, OsString)>> {
    let block = std::fs::read("/proc/self/environ")?;
    let pairs = block.split(|&byte| byte == 0).filter_map(|entry| {
        let mut halves = entry.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        Some((halves.next()?.into(), halves.next()?.into()))
    });
    Ok(pairs.collect())
}

impl Launcher {
    /// Tries the launcher once, since a broken one would pass for a test that aborts as it should.
    pub fn new(command: &str, ranks: u32, limit: Duration) -> Result<Launcher> {
        let command = command.replace("{ranks}", &ranks.to_string());
        let words = shell_words::split(&command).map_err(|error| format!("--launcher: {error}"))?;
        if words.is_empty() {
            return Err("--launcher is empty".into());
        }
        let mut launcher = Launcher {
            words,
            limit: limit.max(GRACE),
        };
        let trial = launcher.run(Path::new("/bin/true"), &mut |_| ())?;
        if !trial.status.is_some_and(|status| status.success()) {
            let output = trial.last_lines;
            return Err(format!(
                "the launcher `{command}` cannot run /bin/true:\n{output}"
            ));
        }
        launcher.limit = limit;
        Ok(launcher)
    }

    /// Runs a program, and shows each line of its output to `read`.
    pub fn run(&self, program: &Path, read: &mut dyn FnMut(&str)) -> Result<Ending> {
        let ending = self.watch(program, read);
        ending.map_err(|error| format!("cannot run the launcher {}: {error}", self.words[0]))
    }

    fn watch(&self, program: &Path, read: &mut dyn FnMut(&str)) -> io::Result<Ending> {
        let (reader, writer) = io::pipe()?;
        let mut child = Command::new(&self.words[0])
            .args(&self.words[1..])
            .arg(program)
            .env_clear()
            .envs(environment_at_start()?)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let lines = lines_of(reader);
        let mut last = VecDeque::new();
        let mut deadline = Instant::now() + self.limit;
        let (mut status, mut late) = (None, false);
        loop {
            match lines.recv_timeout(POLL) {
                Ok(line) => {
                    read(&line);
                    last.push_back(line + "\n");
                    last.drain(..last.len().saturating_sub(LINES_KEPT));
                }
                Err(RecvTimeoutError::Disconnected) if status.is_some() => break,
                Err(RecvTimeoutError::Disconnected) => thread::sleep(POLL),
                Err(RecvTimeoutError::Timeout) => (),
            }
            let now = Instant::now();
            if status.is_some() {
                if now > deadline {
                    break;
                }
            } else if let Some(ended) = child.try_wait()? {
                (status, deadline) = (Some(ended), now + GRACE);
            } else if now > deadline && late {
                child.kill()?;
            } else if now > deadline {
                // SIGTERM, because only the launcher can end the ranks on other hosts.
                // SAFETY: the child has not been reaped, so the number is still its own.
                unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
                (late, deadline) = (true, now + GRACE);
            }
        }
        Ok(Ending {
            status: status.filter(|_| !late),
            last_lines: last.into_iter().collect(),
        })
    }
}
