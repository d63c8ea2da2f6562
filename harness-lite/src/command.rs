//! Runs a program as a tool: JSON on its standard input, the result on its standard output.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use wait_timeout::ChildExt;

use crate::action::{Action, Failure, Invocation};

/// The exit status by which a program says that it did nothing and asks to be tried again.
const EX_TEMPFAIL: i32 = 75;
/// The status of `timeout`, once it has killed its command.
const TIMED_OUT: i32 = 124;
/// A shell reports the death of its command by signal N as this plus N.
const SIGNAL_BASE: i32 = 128;
const MAX_OUTPUT_MEGABYTES: u64 = 16;
const MAX_OUTPUT_BYTES: u64 = MAX_OUTPUT_MEGABYTES << 20;

pub(crate) struct Program {
    pub(crate) name: String,
    pub(crate) arguments: Vec<String>,
    /// Its working folder, from which a relative `name` is resolved too.
    pub(crate) folder: PathBuf,
}

/// A program that has been started.
///
/// Its streams are files rather than pipes, so that nothing blocks on a full pipe, or on a
/// descendant that keeps one open.
struct Process {
    child: Child,
    stdout: File,
    stderr: File,
}

impl Action for Program {
    fn run(&self, invocation: &Invocation) -> Result<String, Failure> {
        let mut process = self
            .start(invocation)
            .map_err(|error| Failure::Failed(format!("cannot start `{}`: {error}", self.name)))?;

        let Ok(Some(status)) = process.child.wait_timeout(invocation.timeout) else {
            process.kill_with_descendants();
            return Err(Failure::timed_out(invocation.timeout));
        };
        let Some(code) = status.code() else {
            // A wrapper that was killed by a signal may have left its children at work.
            process.kill_with_descendants();
            return Err(Failure::Ambiguous(format!("ended by {status}")));
        };

        let stdout = read_output(&process.stdout).unwrap_or_default();
        if code == 0 {
            return Ok(stdout);
        }

        let stderr = read_output(&process.stderr).unwrap_or_default();
        if code == TIMED_OUT || code > SIGNAL_BASE {
            process.kill_with_descendants();
            let cause = format!("ended with status {code}, as a command does that was killed");
            let message = format!("{cause}\n{stdout}\n{stderr}");
            return Err(Failure::Ambiguous(message.trim().to_owned()));
        }

        let message = failure_message(status, &stdout, &stderr);
        if code == EX_TEMPFAIL {
            Err(Failure::Transient(message))
        } else {
            Err(Failure::Failed(message))
        }
    }
}

impl Program {
    pub(crate) fn command(&self) -> Command {
        let is_path = self.name.contains(['/', '\\']);
        let mut command = if is_path {
            Command::new(self.folder.join(&self.name))
        } else {
            Command::new(&self.name)
        };
        command.args(&self.arguments).current_dir(&self.folder);
        command
    }

    fn start(&self, invocation: &Invocation) -> io::Result<Process> {
        let stdin = input_file(invocation)?;
        let stdout = tempfile::tempfile()?;
        let stderr = tempfile::tempfile()?;

        let mut command = self.command();
        command
            .env("BACKTRAIL_IDEMPOTENCY_KEY", invocation.idempotency_key)
            .env("BACKTRAIL_RUN_ID", invocation.run.to_string())
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);
        // A process group of its own lets us kill its descendants with it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);

        Ok(Process {
            child: command.spawn()?,
            stdout,
            stderr,
        })
    }
}

impl Process {
    /// Errors are ignored, since the processes may have ended already.
    fn kill_with_descendants(&mut self) {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process_group};
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The program's standard input.
///
/// Where the call has a lock file, that file is the input. The program inherits the lock with it,
/// and holds the lock even if the harness dies.
fn input_file(invocation: &Invocation) -> io::Result<File> {
    let mut file = match invocation.lock_file {
        Some(path) => {
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(true);
            let file = options.open(path)?;
            // A process of an earlier attempt may still hold the lock.
            let _ = file.try_lock();
            file
        }
        None => tempfile::tempfile()?,
    };
    file.write_all(format!("{}\n", invocation.input).as_bytes())?;
    file.rewind()?;
    Ok(file)
}

fn read_output(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;

    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_end_matches(['\n', '\r']);
    if file.metadata()?.len() > MAX_OUTPUT_BYTES {
        return Ok(format!("{text}\n[cut at {MAX_OUTPUT_MEGABYTES} MB]"));
    }
    Ok(text.to_owned())
}

fn failure_message(status: ExitStatus, stdout: &str, stderr: &str) -> String {
    let printed = format!("{stdout}\n{stderr}");
    match printed.trim() {
        "" => format!("failed with {status}"),
        printed => printed.to_owned(),
    }
}
