//! Adds runs up: in all, by period of time, by the names that they have, and by their problems.

use std::ops::Range;

use backtrail_domain::{
    CallTotals, Facet, Group, GroupOrder, Overview, Sightings, Stats, Tally, TrendPoint,
    bucket_width_ms,
};
use clickhouse::Row;
use serde::Deserialize;

use super::client::{Client, read_id};
use super::filter::{RunFilter, column_of};
use super::runs::RUNS;
use crate::error::Result;
use crate::overview::MAX_RANKED_NAMES;
use crate::page::MAX_LIMIT;

/// The columns of a [`TallyRow`]. An unknown cost is negative.
const TALLY_COLUMNS: &str = "
    count(),
    countIf(has(outcomes, 'error')),
    countIf(stalled),
    countIf(has(outcomes, 'turn_cap')),
    sum(toFloat64(greatest(cost_nano_usd, 0))) / 1e9,
    countIf(cost_nano_usd < 0),
    countIf(notEmpty(findings)),
    toUInt64(sum(turns)),
    sum(toFloat64(stall_nano_usd)) / 1e9";

/// The median and the 95th percentile, by nearest rank. ClickHouse's own round the other way.
const QUANTILES: &str = "
    toUInt64((arraySort(groupArray(duration_ms)) AS durations)[greatest(intDiv(count() + 1, 2), 1)]),
    toUInt64(durations[greatest(intDiv(count() * 95 + 99, 100), 1)])";

/// Orders runs as the list does. As one number, this takes a tenth of the time that a tuple does.
const START_ORDER: &str = "bitShiftLeft(toInt128(start_ms), 64) + key";

const DAY_MS: u64 = 24 * 3_600_000;

#[derive(Row, Deserialize)]
struct TallyRow {
    runs: u64,
    errors: u64,
    stalls: u64,
    cap_hits: u64,
    cost_usd: f64,
    unpriced: u64,
    flagged: u64,
    turns: u64,
    stall_cost_usd: f64,
}

impl From<TallyRow> for Tally {
    fn from(row: TallyRow) -> Self {
        let mut tally = Self::default();
        tally.runs = row.runs;
        tally.errors = row.errors;
        tally.stalls = row.stalls;
        tally.cap_hits = row.cap_hits;
        tally.cost_usd = row.cost_usd;
        tally.unpriced = row.unpriced;
        tally.flagged = row.flagged;
        tally.turns = row.turns;
        tally.stall_cost_usd = row.stall_cost_usd;
        tally
    }
}

pub(super) fn stats(client: &Client) -> Result<Stats> {
    let sql = format!(
        "SELECT countIf(is_agent_run), sumIf(spans, is_agent_run), countIf(NOT is_agent_run) FROM {RUNS}"
    );
    let mut stats = Stats::default();
    (stats.runs, stats.spans, stats.other_traces) = client.statement().select_one(&sql)?;
    Ok(stats)
}

pub(super) fn count(filter: &RunFilter) -> Result<u64> {
    filter
        .statement
        .select_one(&format!("SELECT count() FROM {}", filter.runs()))
}

pub(super) fn overview(filter: &RunFilter) -> Result<Overview> {
    let (start_range_ms, median_ms, p95_ms) = filter.statement.select_one(&format!(
        "SELECT toUInt64(max(start_ms) - min(start_ms)), {QUANTILES} FROM {} AND start_ms >= {DAY_MS}",
        filter.runs()
    ))?;

    let mut overview = Overview::default();
    overview.total.median_ms = median_ms;
    overview.total.p95_ms = p95_ms;
    overview.bucket_ms = bucket_width_ms(start_range_ms);
    overview.buckets = buckets(filter, overview.bucket_ms)?;
    overview.agents = ranking(filter, Facet::Agent)?;
    overview.models = ranking(filter, Facet::Model)?;
    overview.tools = ranking(filter, Facet::Tool)?;
    overview.failed_tools = ranking(filter, Facet::FailedTool)?;
    overview.failures = ranking(filter, Facet::Failure)?;
    overview.model_calls = calls(filter, "model_calls")?;
    overview.tool_calls = calls(filter, "tool_calls")?;
    Ok(crate::overview::finish(overview))
}

/// The start and the tally of each bucket that has runs, oldest first.
fn buckets(filter: &RunFilter, width_ms: u64) -> Result<Vec<(u64, Tally)>> {
    let rows: Vec<(TallyRow, u64, u64, u64)> = filter.statement.select(&format!(
        "SELECT {TALLY_COLUMNS}, {} AS bucket, {QUANTILES} FROM {} GROUP BY bucket ORDER BY bucket",
        bucket_start(width_ms),
        filter.runs()
    ))?;
    let buckets = rows.into_iter().map(|(row, start_ms, median_ms, p95_ms)| {
        let mut tally = Tally::from(row);
        tally.median_ms = median_ms;
        tally.p95_ms = p95_ms;
        (start_ms, tally)
    });
    Ok(buckets.collect())
}

fn bucket_start(width_ms: u64) -> String {
    format!("intDiv(toUInt64(start_ms), {width_ms}) * {width_ms}")
}

fn ranking(filter: &RunFilter, facet: Facet) -> Result<Vec<(String, Tally)>> {
    let groups = groups(filter, facet, GroupOrder::MostRuns, 0..MAX_RANKED_NAMES)?;
    Ok(groups
        .into_iter()
        .map(|group| (group.name, group.tally))
        .collect())
}

/// The names come in any order.
fn calls(filter: &RunFilter, column: &str) -> Result<Vec<CallTotals>> {
    let rows: Vec<(String, u64, u64, u64, u64, f64)> = filter.statement.select(&format!(
        "SELECT (arrayJoin({column}) AS item).1 AS name, sum(item.2), sum(item.3),
                toUInt64(least(sum(toUInt128(item.4)), toUInt128({}))), sum(item.5), sum(toFloat64(item.6)) / 1e9
         FROM {} GROUP BY name",
        u64::MAX,
        filter.runs()
    ))?;
    let totals = rows
        .into_iter()
        .map(|(name, calls, errors, tokens, unpriced, cost_usd)| {
            let mut totals = CallTotals::default();
            totals.name = name;
            totals.calls = calls;
            totals.errors = errors;
            totals.tokens = tokens;
            totals.unpriced = unpriced;
            totals.cost_usd = cost_usd;
            totals
        });
    Ok(totals.collect())
}

pub(super) fn groups(
    filter: &RunFilter,
    facet: Facet,
    order: GroupOrder,
    window: Range<usize>,
) -> Result<Vec<Group>> {
    let order = match order {
        GroupOrder::MostRuns => "count()",
        GroupOrder::Latest => "max(start_ms)",
    };
    let rows: Vec<(TallyRow, String, u128, u128)> = filter.statement.select(&format!(
        "SELECT {TALLY_COLUMNS}, arrayJoin({}) AS name, argMin(id, {START_ORDER}), argMax(id, {START_ORDER})
         FROM {} AND name <> '' GROUP BY name ORDER BY {order} DESC, name LIMIT {} OFFSET {}",
        column_of(facet),
        filter.runs(),
        window.len().min(MAX_LIMIT),
        window.start.min(MAX_LIMIT)
    ))?;
    let mut groups = Vec::with_capacity(rows.len());
    for (tally, name, first_run, latest_run) in rows {
        groups.push(Group {
            tally: tally.into(),
            name,
            first_run: read_id(first_run)?,
            latest_run: read_id(latest_run)?,
        });
    }
    Ok(groups)
}

#[derive(Row, Deserialize)]
struct SightingsRow {
    problem_id: String,
    runs: u64,
    first_ms: u64,
    latest_ms: u64,
    first_stored_ns: u64,
    latest_stored_ns: u64,
    versions: Vec<String>,
    users: u64,
    wasted_usd: f64,
    latest_run: u128,
}

pub(super) fn sightings(filter: &RunFilter) -> Result<Vec<Sightings>> {
    let rows: Vec<SightingsRow> = filter.statement.select(&format!(
        "SELECT (arrayJoin(arrayZip(problems, wastes)) AS cause).1 AS problem, count(),
                toUInt64(min(start_ms)), toUInt64(max(start_ms)), min(version), max(version),
                arraySort(groupUniqArrayArray(agent_versions)), uniqExactArray(user_ids),
                sum(toFloat64(cause.2)) / 1e9, argMax(id, {START_ORDER})
         FROM {} GROUP BY problem ORDER BY count() DESC, max(start_ms) DESC, problem",
        filter.runs()
    ))?;
    let mut sighted = Vec::with_capacity(rows.len());
    for row in rows {
        sighted.push(Sightings {
            problem_id: row.problem_id,
            runs: row.runs,
            first_ms: row.first_ms,
            latest_ms: row.latest_ms,
            first_stored_ns: row.first_stored_ns,
            latest_stored_ns: row.latest_stored_ns,
            versions: row.versions,
            users: row.users,
            wasted_usd: row.wasted_usd,
            latest_run: read_id(row.latest_run)?,
        });
    }
    Ok(sighted)
}

pub(super) fn trends(filter: &RunFilter, bucket_ms: u64) -> Result<Vec<TrendPoint>> {
    let rows: Vec<(String, u64, u64)> = filter.statement.select(&format!(
        "SELECT arrayJoin(problems) AS problem, {} AS bucket, count()
         FROM {} GROUP BY problem, bucket ORDER BY bucket, problem",
        bucket_start(bucket_ms),
        filter.runs()
    ))?;
    let points = rows
        .into_iter()
        .map(|(problem_id, start_ms, runs)| TrendPoint {
            problem_id,
            start_ms,
            runs,
        });
    Ok(points.collect())
}
