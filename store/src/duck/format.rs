//! The store's format version, and the migrations that raise it.

use duckdb::Connection;

/// A store of an earlier format is not migrated but copied: see `upgrade`.
const FIRST_SCRIPTED: u32 = 2;

/// The script that leads to each format from that one on. Released ones never change.
const MIGRATIONS: [&str; 2] = [include_str!("schema.sql"), include_str!("problems.sql")];

pub(super) const LATEST: u32 = FIRST_SCRIPTED + MIGRATIONS.len() as u32 - 1;

/// The format of the attached store. `None` if it is empty, or not one of ours.
pub(super) fn stored(connection: &Connection) -> duckdb::Result<Option<u32>> {
    let sql = "SELECT count(*) > 0 FROM duckdb_tables()
               WHERE database_name = 'store' AND table_name = 'format'";
    let has_format_table: bool = connection.query_row(sql, [], |row| row.get(0))?;
    if !has_format_table {
        return Ok(None);
    }
    connection.query_row("SELECT max(version) FROM format", [], |row| row.get(0))
}

pub(super) fn migrate(connection: &Connection) -> duckdb::Result<()> {
    let current = stored(connection)?.unwrap_or(0);
    let migrations = (FIRST_SCRIPTED..).zip(MIGRATIONS);
    for (version, script) in migrations.filter(|(version, _)| *version > current) {
        // Without the checkpoint, a schema change stays in the write-ahead log, where it can make
        // the file unopenable after a crash.
        connection.execute_batch(&format!(
            "BEGIN;
             {script};
             DELETE FROM format;
             INSERT INTO format VALUES ({version});
             COMMIT;
             CHECKPOINT store"
        ))?;
    }
    Ok(())
}
