//! The crate's error.

use std::io;
use std::path::{Path, PathBuf};

use backtrail_domain::TraceId;

/// Why the harness could not work.
///
/// What the agent itself got wrong is no error: it is in the run's [`Ending`](crate::Ending).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HarnessError {
    #[error("{}: {message}", location(path, *line))]
    AgentFile {
        path: PathBuf,
        line: Option<usize>,
        message: String,
        hint: String,
    },
    #[error("{0}")]
    Setup(String),
    #[error("run {0} has no journal here")]
    NoJournal(TraceId),
    #[error("another process is driving run {0}")]
    Busy(TraceId),
    #[error("{path}:{line}: the journal is damaged: {cause}")]
    Damaged {
        path: PathBuf,
        line: usize,
        cause: String,
    },
    #[error("{path} has format {found}, which a newer version wrote")]
    Newer { path: PathBuf, found: u64 },
    #[error("the agent has changed since run {0} began")]
    AgentChanged(TraceId),
    #[error("this job key belongs to run {0}, which has another task")]
    OtherTask(TraceId),
    #[error("this job was run before: run {run} ended as {outcome}, and its journal has expired")]
    Expired { run: TraceId, outcome: String },
    #[error("{0}")]
    NotPending(String),
    #[error("the command of {0} is still running, and may yet take effect")]
    StillRunning(String),
    #[error("{path}: {source}")]
    Io { path: PathBuf, source: io::Error },
}

pub(crate) type Result<T, E = HarnessError> = std::result::Result<T, E>;

/// Adds the path that an I/O error is about.
pub(crate) trait WithPath<T> {
    fn with_path(self, path: &Path) -> Result<T>;
}

impl<T> WithPath<T> for io::Result<T> {
    fn with_path(self, path: &Path) -> Result<T> {
        self.map_err(|source| HarnessError::Io {
            path: path.to_owned(),
            source,
        })
    }
}

fn location(path: &Path, line: Option<usize>) -> String {
    match line {
        Some(line) => format!("{}:{line}", path.display()),
        None => path.display().to_string(),
    }
}
