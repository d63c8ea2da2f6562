//! Lists the runs that pass a query's column filters, in its order, without reading summaries.

use backtrail_domain::{Cursor, RunQuery};
use duckdb::Connection;

use super::filter::RunFilter;
use super::sql::{key_in, read_id, select};
use crate::contract::ListedRun;
use crate::error::Result;
use crate::page::{after_cursor, sort_column, sort_order};

/// Up to `limit` runs that come after the cursor. Runs with equal values are ordered by key.
pub(super) fn list(
    connection: &Connection,
    query: &RunQuery,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Vec<ListedRun>> {
    list_passing(connection, RunFilter::new(query), query, after, limit)
}

/// All the runs with these keys that come after the query's cursor.
pub(super) fn list_among(
    connection: &Connection,
    query: &RunQuery,
    keys: &[u64],
) -> Result<Vec<ListedRun>> {
    let mut filter = RunFilter::new(query);
    filter.require(key_in(keys));
    list_passing(connection, filter, query, query.after, keys.len())
}

fn list_passing(
    connection: &Connection,
    mut filter: RunFilter,
    query: &RunQuery,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Vec<ListedRun>> {
    let column = sort_column(query.sort);
    let order = sort_order(query);

    if let Some(cursor) = after {
        filter.require(after_cursor(query, cursor));
    }

    let sql = format!(
        "SELECT key, id, {column}, spans, weight_bytes FROM runs WHERE {}
         ORDER BY {order} LIMIT {limit}",
        filter.condition()
    );
    select(connection, &sql, filter.parameters(), |row| {
        Ok(ListedRun {
            key: row.get(0)?,
            id: read_id(row, 1)?,
            span_count: row.get(3)?,
            weight_bytes: row.get(4)?,
            cursor: Cursor {
                value: row.get(2)?,
                tiebreak: row.get(0)?,
            },
        })
    })
}
