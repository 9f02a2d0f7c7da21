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

/// How many of a job's last lines of output are kept for the report.
const LINES_KEPT: usize = 40;
/// In bytes. A longer line is read as several lines.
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

/// Reads `pipe` on a thread of its own, so that the caller can wait for a line with a timeout.
fn lines_of(pipe: PipeReader) -> Receiver<String> {
    let (sender, receiver) = mpsc::sync_channel(256);
    thread::spawn(move || {
        let mut pipe = BufReader::new(pipe);
        let mut line = Vec::new();
        while let Ok(1..) = pipe
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
        {
            let text = String::from_utf8_lossy(&line).trim_end().to_owned();
            if sender.send(text).is_err() {
                return;
            }
            line.clear();
        }
    });
    receiver
}

/// The environment that this command was started with. The tests get exactly these variables, whatever
/// the libraries that are linked to the command may have set since.
fn environment_at_start() -> io::Result<Vec<(OsString, OsString)>> {
    let block = std::fs::read("/proc/self/environ")?;
    let variables = block.split(|&byte| byte == 0).filter_map(|entry| {
        let mut halves = entry.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = halves.next()?;
        let value = halves.next()?;
        Some((name.into(), value.into()))
    });
    Ok(variables.collect())
}

impl Launcher {
    /// Tries the launcher on `/bin/true`. A broken launcher would otherwise pass a test that must abort.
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
        let mut last_lines = VecDeque::new();
        let mut deadline = Instant::now() + self.limit;
        // The launcher's exit status, once the launcher has ended.
        let mut status = None;
        let mut timed_out = false;
        loop {
            match lines.recv_timeout(POLL) {
                Ok(line) => {
                    read(&line);
                    last_lines.push_back(line + "\n");
                    if last_lines.len() > LINES_KEPT {
                        last_lines.pop_front();
                    }
                }
                Err(RecvTimeoutError::Disconnected) if status.is_some() => break,
                Err(RecvTimeoutError::Disconnected) => thread::sleep(POLL),
                Err(RecvTimeoutError::Timeout) => (),
            }
            let now = Instant::now();
            if status.is_some() {
                // Stray ranks may hold the pipe open after the launcher has ended.
                if now > deadline {
                    break;
                }
            } else if let Some(ended) = child.try_wait()? {
                status = Some(ended);
                deadline = now + GRACE;
            } else if now > deadline && timed_out {
                // The launcher has not obeyed SIGTERM.
                child.kill()?;
            } else if now > deadline {
                // SIGTERM, because only the launcher can end the ranks on other hosts.
                // SAFETY: the child has not been reaped, so the number is still its own.
                unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
                timed_out = true;
                deadline = now + GRACE;
            }
        }
        Ok(Ending {
            status: if timed_out { None } else { status },
            last_lines: last_lines.into_iter().collect(),
        })
    }
}
