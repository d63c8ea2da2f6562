//! An open database, and its pool of connections.

use std::path::Path;

use duckdb::Connection;
use parking_lot::Mutex;

use super::{file, format};
use crate::engine::{self, Resources};
use crate::error::{OrFailed, Result, StoreError};

pub(super) const RESOURCES: Resources = Resources {
    memory_mb: 128,
    // The store's statements are small. Handing them to other threads costs more than it saves.
    threads: 1,
};

const MAX_IDLE_CONNECTIONS: usize = 4;

/// Enough for an `INSERT` of each length into `blocks` and `outlines`.
const CACHED_STATEMENTS: usize = 80;

pub(super) struct Database {
    /// Only used to make other connections.
    root: Mutex<Connection>,
    idle: Mutex<Vec<Connection>>,
}

pub(super) enum Opened {
    Current(Database),
    /// The file must be upgraded first.
    Format1,
}

impl Database {
    /// Opens the file, making it if need be.
    pub(super) fn open(path: &Path) -> Result<Opened> {
        file::finish_replacing(path)?;
        let root = engine::start(&RESOURCES)?;
        if file::usable_format(&root, path)? == Some(1) {
            return Ok(Opened::Format1);
        }
        if !path.exists() && !path.is_symlink() {
            file::create(&root, path)?;
        }
        file::spill_beside(&root, path)?;
        file::attach(&root, path, "store")?;
        Ok(Opened::Current(Self::migrated(root)?))
    }

    /// Opens a file that is known to be a store of this version.
    pub(super) fn reopen(path: &Path) -> Result<Self> {
        Self::reopen_in(engine::start(&RESOURCES)?, path)
    }

    /// The same, in an empty instance that was started beforehand.
    pub(super) fn reopen_in(root: Connection, path: &Path) -> Result<Self> {
        file::finish_replacing(path)?;
        if !path.exists() {
            return Err(StoreError::Failed(format!("{} is gone", path.display())));
        }
        file::spill_beside(&root, path)?;
        file::attach(&root, path, "store")?;
        Self::migrated(root)
    }

    pub(super) fn in_memory() -> Result<Self> {
        let root = engine::start(&RESOURCES)?;
        root.execute_batch("ATTACH ':memory:' AS store")
            .or_failed()?;
        Self::migrated(root)
    }

    fn migrated(root: Connection) -> Result<Self> {
        root.execute_batch("USE store").or_failed()?;
        format::migrate(&root).or_failed()?;

        Ok(Self {
            root: Mutex::new(root),
            idle: Mutex::default(),
        })
    }

    /// Lends a connection. After an error it is dropped, which rolls back any open transaction.
    pub(super) fn with_connection<T>(
        &self,
        action: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let pooled = self.idle.lock().pop();
        let connection = match pooled {
            Some(connection) => connection,
            None => self.connect().or_failed()?,
        };

        let value = action(&connection)?;

        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
        Ok(value)
    }

    /// Moves the write-ahead log into the file, and lets go of both.
    pub(super) fn close(self) -> Result<()> {
        self.with_connection(|connection| connection.execute_batch("CHECKPOINT store").or_failed())
    }

    /// Lets go of the file and its log as they are, which is quicker.
    pub(super) fn abandon(self) -> Result<()> {
        let sql = "PRAGMA disable_checkpoint_on_shutdown";
        self.with_connection(|connection| connection.execute_batch(sql).or_failed())
    }

    fn connect(&self) -> duckdb::Result<Connection> {
        let connection = self.root.lock().try_clone()?;
        connection.execute_batch("USE store")?;
        engine::limit_buffering(&connection)?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        Ok(connection)
    }
}
