//! What can go wrong in a store.

use std::fmt::Display;
use std::path::PathBuf;

use backtrail_domain::TraceId;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("another process holds {0}")]
    Locked(PathBuf),
    #[error("{path} has format {found}, and this version reads up to format {known}")]
    Newer {
        path: PathBuf,
        found: u32,
        known: u32,
    },
    #[error("{path} cannot be opened as a Backtrail store: {cause}")]
    Unreadable { path: PathBuf, cause: String },
    /// The file is still whole, in its old format.
    #[error("{path} could not be upgraded, and is as it was: {cause}")]
    NotUpgraded { path: PathBuf, cause: String },
    #[error("a stored record is damaged")]
    Damaged,
    /// The trace was never stored, or has been deleted.
    #[error("trace {0} is not in the store")]
    NoSuchTrace(TraceId),
    /// Nothing of the call was stored.
    #[error("the store's disk is full")]
    Full,
    #[error("the store is closed")]
    Closed,
    /// The address of a ClickHouse server is wrong, or what is there is not for this version.
    #[error("{cause}")]
    Unsuitable { cause: String, hint: &'static str },
    /// ClickHouse is away, or refused. A write may have been stored all the same, and can be repeated.
    #[error("ClickHouse failed: {0}")]
    Remote(String),
    /// The same, for a call that was given up.
    #[error("ClickHouse does not answer")]
    Unanswered,
    /// What was read back from a copy is not what was written to it.
    #[error("the copy of trace {0} differs from the original")]
    BadCopy(TraceId),
    /// The user's own SQL was refused or failed.
    #[error("{0}")]
    Query(String),
    /// Nothing of the call was stored. It may work later, as when a full disk has room again.
    #[error("the store failed: {0}")]
    Failed(String),
}

/// Turns any error into [`StoreError::Failed`], which keeps the back end's error types private.
pub(crate) trait OrFailed<T> {
    fn or_failed(self) -> Result<T>;
}

impl<T, E: Display> OrFailed<T> for std::result::Result<T, E> {
    fn or_failed(self) -> Result<T> {
        self.map_err(|error| StoreError::Failed(error.to_string()))
    }
}
