//! One error for every use case: its kind, its cause, and what to do next.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use backtrail_harness_lite::HarnessError;
use backtrail_store::StoreError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: String,
    /// The next step for someone at the command line.
    pub hint: String,
    /// The next step for someone who asked a server, where that differs.
    request_hint: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// What was asked for, or the configuration, is wrong.
    Invalid,
    NotFound,
    /// The run is not in a state that allows this.
    Conflict,
    /// The same request may work later.
    Unavailable,
    Internal,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Display, hint: impl Display) -> Self {
        Self {
            kind,
            cause: cause.to_string(),
            hint: hint.to_string(),
            request_hint: None,
        }
    }

    pub fn invalid(cause: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, cause, hint)
    }

    pub fn not_found(cause: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, cause, hint)
    }

    pub fn conflict(cause: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, cause, hint)
    }

    /// A request's handler panicked.
    pub fn panicked() -> Self {
        Self::new(
            ErrorKind::Internal,
            "Backtrail failed while it handled this request",
            "the server's log says where; please report it",
        )
    }

    /// Names the file or folder in an I/O error: `.map_err(Error::at(path))`.
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| {
            Self::new(
                ErrorKind::Internal,
                format!("{}: {error}", path.display()),
                "check the path, its permissions and the room on its disk",
            )
        }
    }

    /// The next step for someone who used a page or the API, and so cannot add a flag.
    pub fn request_hint(&self) -> &str {
        self.request_hint.unwrap_or(&self.hint)
    }

    pub(crate) fn with_request_hint(mut self, hint: &'static str) -> Self {
        self.request_hint = Some(hint);
        self
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\nhint: {}", self.cause.trim_end(), self.hint)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let hint = "check that the disk has room, then try again";
        Self::new(ErrorKind::Internal, error, hint)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let hint = match error {
            StoreError::Query(_) => {
                let hint = "the tables are runs, findings, steps and spans; \
                    on a large store, narrow the runs with `since`";
                return Self::invalid(error, hint);
            }
            StoreError::NoSuchTrace(_) => {
                return Self::not_found(error, "it has been deleted; `backtrail runs` lists runs");
            }
            StoreError::Unsuitable { hint, .. } => return Self::invalid(error, hint),
            StoreError::Remote(_) | StoreError::Unanswered => {
                "check that ClickHouse is up, and its address, user and password; then try again"
            }
            StoreError::BadCopy(_) => {
                "the original is as it was; if the copy had other spans with the same ids, delete that run there and try again"
            }
            StoreError::Locked(_) => "wait for it or stop it, or use another folder with --data",
            StoreError::Full => {
                "free space on the data folder's disk; with a few MB, deleting runs works and frees more"
            }
            StoreError::NotUpgraded { .. } => {
                "the upgrade needs room for a copy of the store; free that much, then try again"
            }
            StoreError::Newer { .. } => "upgrade Backtrail; the store was left as it is",
            StoreError::Unreadable { .. } | StoreError::Damaged => {
                "use another folder with --data, and `backtrail restore` a backup into it"
            }
            _ => "check that the data folder's disk has room, then try again",
        };
        Self::new(ErrorKind::Unavailable, error, hint)
    }
}

impl From<HarnessError> for Error {
    fn from(error: HarnessError) -> Self {
        let request_hint = match &error {
            HarnessError::AgentFile { hint, .. } => return Self::conflict(&error, hint),
            HarnessError::NoJournal(_) => "answer it on the machine that ran it",
            HarnessError::Setup(_) => {
                "restart the server with that setting, or use the command shown on the page"
            }
            _ => "reload to see how the run stands now",
        };
        Self::conflict(&error, command_hint(&error)).with_request_hint(request_hint)
    }
}

fn command_hint(error: &HarnessError) -> &'static str {
    match error {
        HarnessError::NoJournal(_) => {
            "only the data folder that ran it has its journal; \
             `backtrail fork` goes on from the trace alone"
        }
        HarnessError::Busy(_) | HarnessError::StillRunning(_) => {
            "wait for that process to end, then try again"
        }
        HarnessError::Damaged { .. } => {
            "restore the journal from a backup; \
             do not start the job again before checking which of its effects took place"
        }
        HarnessError::Newer { .. } => "upgrade Backtrail",
        HarnessError::AgentChanged(_) => {
            "undo the change, or add --allow-changed-agent to go on with the new file"
        }
        HarnessError::OtherTask(_) => "give each job a key of its own",
        HarnessError::Expired { .. } => {
            "`backtrail show` has the run if its trace is kept; to do the work again, give another key"
        }
        HarnessError::NotPending(_) => {
            "`backtrail resume RUN` shows what waits; choose among several with --call"
        }
        HarnessError::Io { .. } => {
            "check the permissions and the room on the disk, then `backtrail resume`"
        }
        _ => "set it, then try again",
    }
}
