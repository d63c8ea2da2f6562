//! Adds runs up by their problems.

use backtrail_domain::{Sightings, TrendPoint};
use duckdb::Connection;

use super::filter::RunFilter;
use super::groups::START_ORDER;
use super::name_list;
use super::sql::{read_id, select};
use crate::error::Result;

/// A row for each problem of each run that passes.
fn rows(filter: &RunFilter) -> String {
    format!(
        "(SELECT *, {} AS problem, {} AS waste FROM runs WHERE strlen(problems) > 1 AND {})
         WHERE problem <> ''",
        name_list::unnest("problems"),
        name_list::unnest("wastes"),
        filter.condition()
    )
}

pub(super) fn load(connection: &Connection, filter: &RunFilter) -> Result<Vec<Sightings>> {
    let sql = format!(
        "SELECT problem, count(*), min(start_ms), max(start_ms), min(version), max(version),
                coalesce(string_agg(DISTINCT agent_version, chr(31)), ''), count(DISTINCT user_id),
                sum(TRY_CAST(waste AS BIGINT))::DOUBLE / 1e9, arg_max(id, {START_ORDER})
         FROM {} GROUP BY problem ORDER BY count(*) DESC, max(start_ms) DESC, problem",
        rows(filter)
    );
    select(connection, &sql, filter.parameters(), |row| {
        let versions: String = row.get(6)?;
        let mut versions: Vec<_> = name_list::split(&versions).map(str::to_owned).collect();
        versions.sort_unstable();
        Ok(Sightings {
            problem_id: row.get(0)?,
            runs: row.get(1)?,
            first_ms: row.get(2)?,
            latest_ms: row.get(3)?,
            first_stored_ns: row.get(4)?,
            latest_stored_ns: row.get(5)?,
            versions,
            users: row.get(7)?,
            wasted_usd: row.get(8)?,
            latest_run: read_id(row, 9)?,
        })
    })
}

pub(super) fn trends(
    connection: &Connection,
    filter: &RunFilter,
    bucket_ms: u64,
) -> Result<Vec<TrendPoint>> {
    let sql = format!(
        "SELECT problem, start_ms // {bucket_ms} * {bucket_ms} AS bucket, count(*)
         FROM {} GROUP BY ALL ORDER BY bucket, problem",
        rows(filter)
    );
    select(connection, &sql, filter.parameters(), |row| {
        Ok(TrendPoint {
            problem_id: row.get(0)?,
            start_ms: row.get(1)?,
            runs: row.get(2)?,
        })
    })
}
