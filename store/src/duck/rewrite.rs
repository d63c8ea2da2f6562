//! Replaces the store's file with a copy, since DuckDB neither shrinks a file nor wipes what was
//! deleted from it.
//!
//! Writes go on while the copy is made. It then catches up with them in rounds, each shorter than
//! the one before, and writes wait only for the last.

use std::fs::File;
use std::mem;
use std::path::Path;
use std::time::{Duration, Instant};

use duckdb::Connection;
use foldhash::HashSet;

use super::database::RESOURCES;
use super::file;
use super::shared::Shared;
use super::sql::{execute, highest, in_transaction, key_in};
use crate::engine;
use crate::error::{OrFailed, Result};

/// Rounds go on while each takes less than this share of the time of the one before.
const WORTHWHILE_SHARE: f64 = 0.6;
/// The file cannot be replaced while it is being read. Writes wait for readers this long at first,
/// and twice as long at each further try.
const FIRST_PATIENCE: Duration = Duration::from_millis(50);
const KEYS_PER_STATEMENT: usize = 4096;

/// The caller holds the lock on upkeep, so blocks and placements are only being added to.
pub(super) fn replace_file(shared: &Shared, path: &Path) -> Result<()> {
    // Only a checkpoint frees the space of what was swept.
    shared.write(|_, connection| execute(connection, "CHECKPOINT store"))?;
    let space = shared.read(space_in_file)?;
    shared.room.note_reusable(space.free_bytes);
    shared.room.begin_copy(space.used_bytes)?;

    let copy = file::unfinished_copy(path);
    shared.lock_writer().changed_keys = Some(HashSet::default());
    let result = copy_and_replace(shared, &copy);
    shared.lock_writer().changed_keys = None;

    match result {
        Ok(()) => shared.room.note_reusable(0),
        Err(_) => file::discard(&copy),
    }
    shared.room.end_copy();
    result
}

fn copy_and_replace(shared: &Shared, copy: &Path) -> Result<()> {
    let started_at = Instant::now();
    shared.read(|connection| file::copy(connection, copy))?;
    let mut round_time = started_at.elapsed();

    let mut patience = FIRST_PATIENCE;
    loop {
        let previous_time = round_time;
        let started_at = Instant::now();
        let changed_keys = take_changed_keys(&mut shared.lock_writer().changed_keys);
        shared.read(|connection| catch_up(connection, copy, &changed_keys))?;
        round_time = started_at.elapsed();

        if round_time > previous_time.mul_f64(WORTHWHILE_SHARE) {
            // The system frees the old file when this is dropped, which writes need not wait for.
            if let Some(_old_file) = try_last_round(shared, copy, patience)? {
                return Ok(());
            }
            patience *= 2;
        }
    }
}

/// Returns the old file, or `None` if readers were in the way.
fn try_last_round(shared: &Shared, copy: &Path, patience: Duration) -> Result<Option<File>> {
    let instance = engine::start(&RESOURCES)?;
    let mut writer = shared.lock_writer();
    shared
        .handle
        .replace_file(copy, patience, instance, |connection| {
            catch_up(
                connection,
                copy,
                &take_changed_keys(&mut writer.changed_keys),
            )
        })
}

fn take_changed_keys(changed_keys: &mut Option<HashSet<u64>>) -> Vec<u64> {
    let mut keys: Vec<_> = changed_keys
        .as_mut()
        .map(mem::take)
        .into_iter()
        .flatten()
        .collect();
    keys.sort_unstable();
    keys
}

/// Brings the copy up to the store as one transaction sees it.
fn catch_up(connection: &Connection, copy: &Path, changed_keys: &[u64]) -> Result<()> {
    const ADDED_IN_ORDER: [(&str, &str); 3] = [
        ("blocks", "number"),
        ("placements", "block"),
        ("traces", "key"),
    ];
    const CHANGED_BY_KEY: [&str; 3] = ["traces", "runs", "outlines"];

    file::with_attached(connection, copy, |copy| {
        let replace_rows = |table: &str, condition: &str| {
            let sql = format!(
                "DELETE FROM {copy}.{table} WHERE {condition};
                 INSERT INTO {copy}.{table} FROM {table} WHERE {condition}"
            );
            execute(connection, &sql)
        };

        in_transaction(connection, || {
            for (table, column) in ADDED_IN_ORDER {
                let latest = highest(connection, &format!("{copy}.{table}"), column)?;
                let sql =
                    format!("INSERT INTO {copy}.{table} FROM {table} WHERE {column} > '{latest}'");
                execute(connection, &sql)?;
            }
            for keys in changed_keys.chunks(KEYS_PER_STATEMENT) {
                for table in CHANGED_BY_KEY {
                    replace_rows(table, &key_in(keys))?;
                }
            }
            replace_rows("labels", "true")?;
            replace_rows("entries", "true")?;
            replace_rows("outbox", "true")?;
            replace_rows("deleted", "NOT is_swept")?;
            execute(
                connection,
                &format!("DELETE FROM {copy}.deleted WHERE is_swept"),
            )
        })
    })
}

struct Space {
    used_bytes: u64,
    free_bytes: u64,
}

fn space_in_file(connection: &Connection) -> Result<Space> {
    let sql = "SELECT used_blocks * block_size, free_blocks * block_size
               FROM pragma_database_size() WHERE database_name = 'store'";
    let space = connection.query_row(sql, [], |row| {
        Ok(Space {
            used_bytes: row.get(0)?,
            free_bytes: row.get(1)?,
        })
    });
    space.or_failed()
}
