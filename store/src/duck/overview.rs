//! Adds runs up by time and by name.

use std::collections::BTreeMap;

use backtrail_domain::{Overview, RunQuery, Tally};
use duckdb::{Connection, Row, params_from_iter};

use super::runs::{SEPARATOR, condition};
use super::sql::rows;
use crate::Result;
use crate::error::OrFailed;

const COUNTS: &str = "count(*), count(*) FILTER (outcome = 'error'), count(*) FILTER (stalled), count(*) FILTER (outcome = 'turn_cap'), \
    coalesce(sum(greatest(cost_nano_usd, 0)::DOUBLE), 0) / 1e9, count(*) FILTER (cost_nano_usd < 0)";
const QUANTILES: &str = "coalesce(quantile_disc(duration_ms, 0.5), 0), coalesce(quantile_disc(duration_ms, 0.95), 0)";
const MOST_BUCKETS: u64 = 60;
const MOST_RANKED: usize = 12;

pub(super) fn overview(connection: &Connection, query: &RunQuery) -> Result<Overview> {
    let (condition, parameters) = condition(query);
    let parameters = || params_from_iter(&parameters);
    let mut overview = Overview::default();

    let sql =
        format!("SELECT coalesce(max(start_ms) - min(start_ms), 0), {COUNTS}, {QUANTILES} FROM runs WHERE {condition}");
    let (range_ms, total): (u64, _) =
        connection.query_row(&sql, parameters(), |row| Ok((row.get(0)?, tally(row)?))).or_failed()?;
    let minutes = [1, 5, 15, 60, 180, 720, 1440, 10_080, 43_200]
        .into_iter()
        .find(|minutes| range_ms / (minutes * 60_000) < MOST_BUCKETS - 1);
    let bucket_ms = minutes.map_or(range_ms / (MOST_BUCKETS - 2), |minutes| minutes * 60_000);
    let sql = format!(
        "SELECT start_ms // {bucket_ms} * {bucket_ms}, {COUNTS}, {QUANTILES} FROM runs WHERE {condition} GROUP BY 1 ORDER BY 1"
    );
    overview.buckets = rows(connection, &sql, parameters(), |row| Ok((row.get(0)?, tally(row)?)))?;
    (overview.total, overview.bucket_ms) = (total, bucket_ms);

    let ranked = |column: &str| -> Result<Vec<(String, Tally)>> {
        let sql =
            format!("SELECT {column}, {COUNTS}, 0, 0 FROM runs WHERE {condition} AND {column} IS NOT NULL GROUP BY 1");
        let mut by_name: BTreeMap<String, Tally> = BTreeMap::new();
        for (names, tally) in rows(connection, &sql, parameters(), |row| Ok((row.get::<_, String>(0)?, tally(row)?)))? {
            names
                .split(SEPARATOR)
                .filter(|name| !name.is_empty())
                .for_each(|name| by_name.entry(name.to_owned()).or_default().add(&tally));
        }
        let mut ranked = Vec::from_iter(by_name);
        ranked.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.runs));
        ranked.truncate(MOST_RANKED);
        Ok(ranked)
    };
    (overview.agents, overview.models, overview.tools) = (ranked("agents")?, ranked("models")?, ranked("tools")?);
    (overview.failed_tools, overview.failures) = (ranked("failed_tools")?, ranked("failure")?);
    Ok(overview)
}

fn tally(row: &Row) -> duckdb::Result<Tally> {
    let mut tally = Tally::default();
    (tally.runs, tally.errors, tally.stalls, tally.cap_hits) = (row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?);
    (tally.cost_usd, tally.unpriced, tally.median_ms, tally.p95_ms) =
        (row.get(5)?, row.get(6)?, row.get(7)?, row.get(8)?);
    Ok(tally)
}
