//! The store's file on disk: attaching it, copying it and measuring it.
//!
//! Invariant: a file that is refused is left exactly as it was.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use duckdb::Connection;
use tempfile::TempPath;
use xxhash_rust::xxh3::xxh3_64;

use super::format;
use super::sql::execute;
use crate::engine::path_literal;
use crate::error::{OrFailed, Result, StoreError};

/// Row groups are small because a checkpoint rewrites each table's last one. Blocks are small
/// because they then waste less of a small file.
const LAYOUT: &str = "TYPE duckdb, STORAGE_VERSION 'v1.4.0', ROW_GROUP_SIZE 2048, BLOCK_SIZE 65536";

/// Attaches the file under a name, making it if need be.
pub(super) fn attach(connection: &Connection, path: &Path, name: &str) -> Result<()> {
    let sql = format!("ATTACH {} AS {name} ({LAYOUT})", path_literal(path));
    connection
        .execute_batch(&sql)
        .map_err(|error| open_error(path, &error))?;
    make_private(path)
}

/// Makes an empty database. DuckDB cannot open a file whose headers it was killed in writing, so
/// the file gets its name only once it has them.
pub(super) fn create(connection: &Connection, path: &Path) -> Result<()> {
    // A log that was left without its file is not the new one's.
    let _ = fs::remove_file(write_ahead_log(path));
    let unfinished = unfinished_copy(path);
    discard(&unfinished);
    attach(connection, &unfinished, "unfinished")?;
    execute(connection, "DETACH unfinished")?;

    // Where the folder cannot be locked, another process may have been quicker.
    let named = TempPath::try_from_path(unfinished)
        .or_failed()?
        .persist_noclobber(path);
    match named {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
            Err(failure).or_failed()
        }
        _ => sync_folder(path),
    }
}

/// Lets DuckDB put what does not fit in memory beside the store.
pub(super) fn spill_beside(connection: &Connection, path: &Path) -> Result<()> {
    let sql = format!(
        "SET temp_directory = {}",
        path_literal(&sibling(path, "tmp"))
    );
    connection.execute_batch(&sql).or_failed()
}

/// Attaches a copy for as long as `change` takes, which is given its name.
pub(super) fn with_attached(
    connection: &Connection,
    copy: &Path,
    change: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    // Copies to different files may run at once, so each is attached under a name of its own.
    let path_hash = xxh3_64(copy.as_os_str().as_encoded_bytes());
    let name = format!("copy_{path_hash:x}");
    attach(connection, copy, &name).or_failed()?;

    let changed = change(&name).and_then(|()| execute(connection, &format!("CHECKPOINT {name}")));
    if changed.is_err() {
        // An open transaction would stand in the way of detaching. There may be none.
        let _ = execute(connection, "ROLLBACK");
    }
    let detached = execute(connection, &format!("DETACH {name}"));
    changed.and(detached)
}

/// Copies the store to a new file, as one transaction sees it. A failure leaves no part behind.
pub(super) fn copy(connection: &Connection, destination: &Path) -> Result<()> {
    if destination.exists() {
        let cause = format!("{} exists already", destination.display());
        return Err(StoreError::Failed(cause));
    }

    let result = with_attached(connection, destination, |name| {
        execute(connection, &format!("COPY FROM DATABASE store TO {name}"))
    });
    if result.is_err() {
        discard(destination);
    }
    result
}

/// Removes a database file and its log, as far as that is possible.
pub(super) fn discard(path: &Path) {
    let _ = fs::remove_file(path);
    let _ = fs::remove_file(write_ahead_log(path));
}

/// Makes a closed and complete copy the store. Once the copy has its `.ready` name that is decided,
/// and after a crash [`finish_replacing`] does the rest.
pub(super) fn replace_with(path: &Path, copy: &Path) -> Result<()> {
    if size(&write_ahead_log(copy)) > 0 {
        return Err(StoreError::Failed(
            "the copy's log was left over".to_owned(),
        ));
    }
    fs::rename(copy, sibling(path, "ready")).or_failed()?;
    finish_replacing(path)
}

/// To be called before the store is opened. The old file's log must not be taken for the new one's.
pub(super) fn finish_replacing(path: &Path) -> Result<()> {
    let ready = sibling(path, "ready");
    if !ready.exists() {
        return Ok(());
    }

    sync_folder(path)?;
    if write_ahead_log(path).exists() {
        fs::remove_file(write_ahead_log(path)).or_failed()?;
        sync_folder(path)?;
    }
    fs::rename(&ready, path).or_failed()?;
    sync_folder(path)
}

/// Makes the names in the store's folder outlast a power cut.
fn sync_folder(path: &Path) -> Result<()> {
    if cfg!(unix) {
        File::open(folder_of(path))
            .and_then(|folder| folder.sync_all())
            .or_failed()?;
    }
    Ok(())
}

/// Keeps other processes from opening the store at the moments when DuckDB's own lock is not held:
/// while one file is given up for another.
pub(super) struct FolderLock(Option<File>);

impl FolderLock {
    pub(super) fn try_take(path: &Path) -> Result<Self> {
        // Not every system can lock a folder. DuckDB's lock must then do.
        let folder = File::open(folder_of(path)).ok();
        if let Some(Err(TryLockError::WouldBlock)) = folder.as_ref().map(File::try_lock) {
            return Err(StoreError::Locked(path.to_owned()));
        }
        Ok(Self(folder))
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing would not do it while a process that is being started shares the descriptor.
        let _ = self.0.as_ref().map(File::unlock);
    }
}

pub(super) fn size(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

pub(super) fn size_with_log(path: &Path) -> u64 {
    size(path) + size(&write_ahead_log(path))
}

pub(super) fn folder_of(path: &Path) -> &Path {
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// Where the file that is to replace the store is made.
pub(super) fn unfinished_copy(path: &Path) -> PathBuf {
    sibling(path, "compact")
}

/// The path with one more extension.
fn sibling(path: &Path, extension: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".");
    name.push(extension);
    name.into()
}

fn write_ahead_log(path: &Path) -> PathBuf {
    sibling(path, "wal")
}

/// The file's format, or `None` if it holds nothing yet. Refuses a newer store, and a database that
/// is not a store.
pub(super) fn usable_format(connection: &Connection, path: &Path) -> Result<Option<u32>> {
    if !path.exists() {
        return Ok(None);
    }
    let contents = inspect(connection, path).map_err(|error| open_error(path, &error))?;
    match contents.format {
        Some(found) if found > format::LATEST => Err(StoreError::Newer {
            path: path.to_owned(),
            found,
            known: format::LATEST,
        }),
        None if contents.has_tables => Err(StoreError::Unreadable {
            path: path.to_owned(),
            cause: "it holds other tables".to_owned(),
        }),
        format => Ok(format),
    }
}

struct Contents {
    format: Option<u32>,
    has_tables: bool,
}

/// Looks into the file read-only, since merely opening it for writing can change it.
fn inspect(connection: &Connection, path: &Path) -> duckdb::Result<Contents> {
    connection.execute_batch(&format!(
        "ATTACH {} AS store (TYPE duckdb, READ_ONLY); USE store",
        path_literal(path)
    ))?;
    let sql = "SELECT count(*) > 0 FROM duckdb_tables() WHERE database_name = 'store'";
    let contents = Contents {
        has_tables: connection.query_row(sql, [], |row| row.get(0))?,
        format: format::stored(connection)?,
    };
    connection.execute_batch("USE memory; DETACH store")?;
    Ok(contents)
}

fn open_error(path: &Path, error: &duckdb::Error) -> StoreError {
    // DuckDB has no error code for a locked file. These are its words on Unix and on Windows.
    const LOCK_MESSAGES: [&str; 2] = ["Could not set lock", "being used by another process"];

    let path = path.to_owned();
    let cause = error.to_string();
    if LOCK_MESSAGES.iter().any(|message| cause.contains(message)) {
        return StoreError::Locked(path);
    }
    StoreError::Unreadable { path, cause }
}

/// Traces hold users' prompts, so only the file's owner may read them.
#[cfg(unix)]
fn make_private(path: &Path) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    fs::set_permissions(path, fs::Permissions::from_mode(0o600)).or_failed()
}

#[cfg(not(unix))]
fn make_private(_path: &Path) -> Result<()> {
    Ok(())
}
