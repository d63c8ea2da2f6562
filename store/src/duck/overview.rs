//! Adds runs up: in all, by period of time, and by the names that they have.

use std::collections::BTreeMap;

use backtrail_domain::{Overview, RunQuery, Tally, bucket_width_ms};
use duckdb::{Connection, Row};

use super::filter::RunFilter;
use super::sql::select;
use super::{call_totals, name_list};
use crate::error::{OrFailed, Result};

/// The first columns of a query, as [`read_tally`] expects them. An unknown cost is negative.
pub(super) const TALLY_COLUMNS: &str = "
    count(*),
    count(*) FILTER (outcome = 'error'),
    count(*) FILTER (stalled),
    count(*) FILTER (outcome = 'turn_cap'),
    coalesce(sum(greatest(cost_nano_usd, 0)::DOUBLE), 0) / 1e9,
    count(*) FILTER (cost_nano_usd < 0),
    count(*) FILTER (strlen(findings) > 1),
    coalesce(sum(turns), 0)::BIGINT,
    coalesce(sum(stall_nano_usd::DOUBLE), 0) / 1e9";
pub(super) const TALLY_COLUMN_COUNT: usize = 9;

/// The median and the 95th percentile. Asked for as one list, they need only one sort.
const QUANTILES: &str = "quantile_disc(duration_ms, [0.5, 0.95])";

const DAY_MS: u64 = 24 * 3_600_000;

pub(super) fn load(connection: &Connection, query: &RunQuery) -> Result<Overview> {
    let filter = RunFilter::new(query);
    let spread = load_spread(connection, &filter)?;

    let mut overview = Overview::default();
    overview.bucket_ms = bucket_width_ms(spread.start_range_ms);
    overview.buckets = load_buckets(connection, &filter, overview.bucket_ms)?;

    overview.total.median_ms = spread.median_ms;
    overview.total.p95_ms = spread.p95_ms;
    let names = load_name_tallies(connection, &filter)?;
    overview.agents = names.agents.into_list();
    overview.models = names.models.into_list();
    overview.tools = names.tools.into_list();
    overview.failed_tools = names.failed_tools.into_list();
    overview.failures = names.failures.into_list();
    overview.model_calls = call_totals::load(connection, &filter, "model_calls")?;
    overview.tool_calls = call_totals::load(connection, &filter, "tool_calls")?;
    Ok(crate::overview::finish(overview))
}

/// What cannot be added up from the buckets.
struct Spread {
    /// From the first run's start to the last run's.
    start_range_ms: u64,
    median_ms: u64,
    p95_ms: u64,
}

fn load_spread(connection: &Connection, filter: &RunFilter) -> Result<Spread> {
    let sql = format!(
        "SELECT coalesce(start_range, 0), coalesce(quantiles[1], 0), coalesce(quantiles[2], 0)
         FROM (
             SELECT max(start_ms) - min(start_ms) AS start_range, {QUANTILES} AS quantiles
             FROM runs WHERE ({}) AND start_ms >= {DAY_MS}
         )",
        filter.condition()
    );
    let spread = connection.query_row(&sql, filter.parameters(), |row| {
        Ok(Spread {
            start_range_ms: row.get(0)?,
            median_ms: row.get(1)?,
            p95_ms: row.get(2)?,
        })
    });
    spread.or_failed()
}

/// The start and the tally of each bucket that has runs, oldest first.
fn load_buckets(
    connection: &Connection,
    filter: &RunFilter,
    width_ms: u64,
) -> Result<Vec<(u64, Tally)>> {
    let sql = format!(
        "SELECT {TALLY_COLUMNS},
                start_ms // {width_ms} * {width_ms} AS bucket, {QUANTILES}[1], {QUANTILES}[2]
         FROM runs WHERE {} GROUP BY bucket ORDER BY bucket",
        filter.condition()
    );
    select(connection, &sql, filter.parameters(), |row| {
        let mut tally = read_tally(row)?;
        let start_ms = row.get(TALLY_COLUMN_COUNT)?;
        tally.median_ms = row.get(TALLY_COLUMN_COUNT + 1)?;
        tally.p95_ms = row.get(TALLY_COLUMN_COUNT + 2)?;
        Ok((start_ms, tally))
    })
}

#[derive(Default)]
struct NameTallies {
    agents: TallyByName,
    models: TallyByName,
    tools: TallyByName,
    failed_tools: TallyByName,
    failures: TallyByName,
}

/// Takes one pass over the runs. SQL groups those that have the same lists of names, and each
/// group then counts under every name in its lists.
fn load_name_tallies(connection: &Connection, filter: &RunFilter) -> Result<NameTallies> {
    let sql = format!(
        "SELECT {TALLY_COLUMNS}, agents, models, tools, failed_tools, failure
         FROM runs WHERE {} GROUP BY ALL",
        filter.condition()
    );
    let mut names = NameTallies::default();
    select(connection, &sql, filter.parameters(), |row| {
        let tally = read_tally(row)?;
        let list = |index: usize| row.get(TALLY_COLUMN_COUNT + index);
        names.agents.add(list(0)?, &tally);
        names.models.add(list(1)?, &tally);
        names.tools.add(list(2)?, &tally);
        names.failed_tools.add(list(3)?, &tally);
        names.failures.add(list(4)?, &tally);
        Ok(())
    })?;
    Ok(names)
}

#[derive(Default)]
struct TallyByName(BTreeMap<String, Tally>);

impl TallyByName {
    fn add(&mut self, list: Option<String>, tally: &Tally) {
        for name in name_list::split(&list.unwrap_or_default()) {
            self.0.entry(name.to_owned()).or_default().add(tally);
        }
    }

    fn into_list(self) -> Vec<(String, Tally)> {
        self.0.into_iter().collect()
    }
}

pub(super) fn read_tally(row: &Row) -> duckdb::Result<Tally> {
    let mut tally = Tally::default();
    tally.runs = row.get(0)?;
    tally.errors = row.get(1)?;
    tally.stalls = row.get(2)?;
    tally.cap_hits = row.get(3)?;
    tally.cost_usd = row.get(4)?;
    tally.unpriced = row.get(5)?;
    tally.flagged = row.get(6)?;
    tally.turns = row.get(7)?;
    tally.stall_cost_usd = row.get(8)?;
    Ok(tally)
}
