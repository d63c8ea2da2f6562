//! Counts runs, in all or by the names that they have.

use std::ops::Range;

use backtrail_domain::{Facet, Group, GroupOrder};
use duckdb::Connection;

use super::filter::{Column, RunFilter};

use super::name_list;
use super::overview::{TALLY_COLUMN_COUNT, TALLY_COLUMNS, read_tally};
use super::sql::{read_id, select};
use crate::error::{OrFailed, Result};
use crate::page::MAX_LIMIT;

pub(super) fn count(connection: &Connection, filter: &RunFilter) -> Result<u64> {
    let sql = format!("SELECT count(*) FROM runs WHERE {}", filter.condition());
    connection
        .query_row(&sql, filter.parameters(), |row| row.get(0))
        .or_failed()
}

pub(super) fn load(
    connection: &Connection,
    filter: &RunFilter,
    facet: Facet,
    order: GroupOrder,
    window: Range<usize>,
) -> Result<Vec<Group>> {
    let name = match Column::of(facet) {
        Column::Single(expression) => expression.to_owned(),
        Column::List(column) => name_list::unnest(column),
    };
    let order = match order {
        GroupOrder::MostRuns => "count(*)",
        GroupOrder::Latest => "max(start_ms)",
    };
    let sql = format!(
        "SELECT {TALLY_COLUMNS}, name, arg_min(id, {START_ORDER}), arg_max(id, {START_ORDER})
         FROM (SELECT *, {name} AS name FROM runs WHERE {}) WHERE name <> ''
         GROUP BY name ORDER BY {order} DESC, name LIMIT {} OFFSET {}",
        filter.condition(),
        window.len().min(MAX_LIMIT),
        window.start.min(MAX_LIMIT)
    );
    select(connection, &sql, filter.parameters(), |row| {
        Ok(Group {
            tally: read_tally(row)?,
            name: row.get(TALLY_COLUMN_COUNT)?,
            first_run: read_id(row, TALLY_COLUMN_COUNT + 1)?,
            latest_run: read_id(row, TALLY_COLUMN_COUNT + 2)?,
        })
    })
}

/// Orders runs as the list does: by their start, and then by their key.
pub(super) const START_ORDER: &str = "(start_ms::HUGEINT << 64) + key";
