//! Chooses traces to delete, and deletes them.

use backtrail_domain::TraceId;
use duckdb::Connection;
use foldhash::HashSet;

use super::labels::LabelKind;
use super::placements::Keys;
use super::sql::{execute, highest, id_in, in_transaction, key_in, select_ids};
use crate::error::Result;
use crate::size_limit::TRACE_OVERHEAD_BYTES;

/// Unpinned traces, oldest first: all that were last written before `before_ns`, and as many as it
/// takes to free the given share of the store. It goes by the placements that are filed.
pub(super) fn expired(
    connection: &Connection,
    before_ns: u64,
    share_to_free: f64,
) -> Result<Vec<TraceId>> {
    let bytes_of_older_traces = "sum(bytes) OVER (ORDER BY version, key) - bytes";
    let bytes_to_free = format!("{share_to_free:.6} * (SELECT sum(bytes) FROM sizes)");

    let sql = format!(
        "WITH sizes AS (
             SELECT key, max(block) AS version, sum(bytes) + {TRACE_OVERHEAD_BYTES} AS bytes
             FROM placements GROUP BY key
         )
         SELECT id FROM sizes JOIN traces USING (key)
         WHERE id NOT IN (SELECT id FROM labels WHERE kind = ?)
         QUALIFY version < '{before_ns}' OR {bytes_of_older_traces} < {bytes_to_free}
         ORDER BY version, key"
    );
    select_ids(connection, &sql, [LabelKind::Pin.as_ref()])
}

pub(super) fn pinned_among(connection: &Connection, ids: &[TraceId]) -> Result<HashSet<TraceId>> {
    let sql = format!("SELECT id FROM labels WHERE kind = ? AND {}", id_in(ids));
    let pinned = select_ids(connection, &sql, [LabelKind::Pin.as_ref()])?;
    Ok(pinned.into_iter().collect())
}

/// Removes filed traces from all that leads to them, and marks their chunks for the sweep.
pub(super) fn delete(connection: &Connection, keys: &Keys) -> Result<()> {
    let by_id = id_in(&keys.keys().copied().collect::<Vec<_>>());
    let by_key = key_in(&keys.values().copied().collect::<Vec<_>>());
    let sql = format!(
        "INSERT INTO deleted SELECT key, false FROM traces WHERE {by_key};
         DELETE FROM traces WHERE {by_key};
         DELETE FROM runs WHERE {by_key};
         DELETE FROM outlines WHERE {by_key};
         DELETE FROM labels WHERE {by_id}"
    );
    in_transaction(connection, || execute(connection, &sql))
}

pub(super) fn has_deleted(connection: &Connection) -> Result<bool> {
    Ok(highest(connection, "deleted", "key")? > 0)
}
