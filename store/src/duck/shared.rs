//! The state that callers share with the commit thread, and the lock that orders all writes.

use std::sync::atomic::{AtomicU64, Ordering};

use duckdb::Connection;
use parking_lot::{Mutex, MutexGuard};

use super::handle::Handle;
use super::records::Records;
use super::room::Room;
use super::sql::highest;
use super::writer::Writer;
use super::{block_table, runs};
use crate::commit_queue::Group;
use crate::error::{Result, StoreError};

pub(super) struct Shared {
    pub(super) handle: Handle,
    pub(super) records: Records,
    pub(super) room: Room,
    writer: Mutex<Writer>,
    /// A copy of the writer's version, which readers get without waiting for its lock.
    version: AtomicU64,
}

impl Shared {
    pub(super) fn new(handle: Handle) -> Result<Self> {
        let shared = Self {
            room: Room::new(handle.path()),
            handle,
            records: Records::default(),
            writer: Mutex::default(),
            version: AtomicU64::new(0),
        };
        shared.reload(&mut shared.lock_writer())?;
        Ok(shared)
    }

    pub(super) fn version(&self) -> u64 {
        self.version.load(Ordering::SeqCst)
    }

    pub(super) fn lock_writer(&self) -> MutexGuard<'_, Writer> {
        self.writer.lock()
    }

    pub(super) fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.handle.with_connection(query)
    }

    /// Makes a change while no other is being made.
    pub(super) fn write<T>(
        &self,
        change: impl FnOnce(&mut Writer, &Connection) -> Result<T>,
    ) -> Result<T> {
        let mut writer = self.lock_writer();
        let result = self.write_locked(&mut writer, change);
        // A waiting commit goes next, even if this thread has a long series of changes to make.
        MutexGuard::unlock_fair(writer);
        result
    }

    /// Stores several appends at once. Returns how many new records each had.
    pub(super) fn commit(&self, group: &mut Group) -> Result<Vec<usize>> {
        let mut writer = self.lock_writer();
        let appends = group.gather();
        let new_records = self.write_locked(&mut writer, |writer, connection| {
            writer.commit(connection, &self.records, &appends)
        });
        self.version.store(writer.version, Ordering::SeqCst);
        // Under steady ingest, this thread would otherwise starve every other write.
        MutexGuard::unlock_fair(writer);
        new_records
    }

    pub(super) fn close(&self) -> Result<()> {
        let _writer = self.lock_writer();
        // What could not be moved out of the log is safe in it.
        match self.handle.close() {
            Err(StoreError::Failed(_)) if self.room.is_nearly_gone() => Ok(()),
            closed => closed,
        }
    }

    fn write_locked<T>(
        &self,
        writer: &mut Writer,
        change: impl FnOnce(&mut Writer, &Connection) -> Result<T>,
    ) -> Result<T> {
        self.room.check_for_write()?;
        if writer.must_reload {
            self.reload(writer)?;
        }
        let result = self.read(|connection| change(writer, connection));

        // A store in memory would lose everything by being opened again.
        if matches!(result, Err(StoreError::Failed(_))) && self.handle.path().is_some() {
            // DuckDB's own words for a full disk speak of an invalid database, which it is not.
            let is_disk_full = self.room.is_nearly_gone();
            self.recover(writer);
            if is_disk_full {
                return Err(StoreError::Full);
            }
        }
        result
    }

    /// After a fault such as a full disk, DuckDB refuses all work until the file is opened again.
    fn recover(&self, writer: &mut Writer) {
        self.room.note_failed_write();
        self.handle.reopen_at_next_use();
        writer.forget_everything();

        // The change may have reached the log before a checkpoint failed. If the file cannot be
        // opened yet, the first error is still the one to report.
        writer.must_reload = true;
        let _ = self.reload(writer);
    }

    /// Brings what is kept in memory into line with what is stored.
    fn reload(&self, writer: &mut Writer) -> Result<()> {
        let stored_version = self.read(|connection| {
            self.records.placements.reload(connection)?;

            // The latest blocks may have been deleted, and their numbers must not be used again.
            let written = block_table::latest_number(connection)?;
            let analysed = runs::analysed_through(connection)?;
            let deleted = highest(connection, "deleted", "key")?;
            Ok(written.max(analysed).max(deleted))
        })?;
        writer.version = writer.version.max(stored_version);
        writer.must_reload = false;
        self.version.store(writer.version, Ordering::SeqCst);
        Ok(())
    }
}
