//! The `runs` table: each run's summary, beside the columns that queries filter and sort by.

use std::ops::RangeInclusive;

use backtrail_domain::{Facet, LinkKind, Stats, Summary, TraceId};
use duckdb::{Appender, Connection, params};

use super::placements::Keys;
use super::sql::{execute, id_in, in_transaction, key_in, select, select_ids, stored_id};
use super::{call_totals, name_list, outlines};
use crate::compression::{compress_summary, decompress_summary};
use crate::contract::Analysed;
use crate::engine::saturating_i64;
use crate::error::{OrFailed, Result, StoreError};
use crate::id_prefix::MAX_MATCHES;
use crate::money::{UNKNOWN_COST, nano_usd, stall_nano_usd};

/// A run whose summary is in its stored form.
pub(super) struct CompressedRun<'a> {
    run: &'a Analysed,
    summary: Vec<u8>,
}

impl<'a> CompressedRun<'a> {
    pub(super) fn new(run: &'a Analysed) -> Result<Self> {
        let json = serde_json::to_vec(&run.summary).or_failed()?;
        let summary = compress_summary(&json)?;
        Ok(Self { run, summary })
    }
}

/// Replaces the rows and outlines of the runs that are in `keys`, and ignores the others.
pub(super) fn save(
    connection: &Connection,
    runs: &[CompressedRun],
    keys: &Keys,
    analyser: &str,
    through: u64,
) -> Result<()> {
    let condition = key_in(&keys.values().copied().collect::<Vec<_>>());
    let delete = format!("DELETE FROM runs WHERE {condition}");

    in_transaction(connection, || {
        let had_rows = connection.execute(&delete, []).or_failed()? > 0;
        if had_rows {
            execute(
                connection,
                &format!("DELETE FROM outlines WHERE {condition}"),
            )?;
        }
        outlines::insert(
            connection,
            runs.iter().map(|compressed| compressed.run),
            keys,
        )?;

        let mut appender = connection.appender("runs").or_failed()?;
        for compressed in runs {
            if let Some(key) = keys.get(&compressed.run.summary.trace_id) {
                append_row(&mut appender, *key, compressed, analyser, through).or_failed()?;
            }
        }
        appender.flush().or_failed()
    })
}

fn append_row(
    appender: &mut Appender,
    key: u64,
    compressed: &CompressedRun,
    analyser: &str,
    through: u64,
) -> duckdb::Result<()> {
    let run = &compressed.run.summary;
    let parent = run.parent.as_ref();
    let is_replay = parent.is_some_and(|link| link.kind == LinkKind::Replay);
    let cost_nano_usd = run.cost_usd.map(nano_usd);
    let names = |facet: Facet| name_list::join(facet.names_of(run));
    let causes = run.causes();
    let wastes = causes
        .iter()
        .map(|cause| nano_usd(cause.wasted_usd).to_string());

    appender.append_row(params![
        key,
        stored_id(run.trace_id),
        compressed.run.version,
        through,
        analyser,
        compressed.run.review_at_ns,
        run.is_agent_run,
        saturating_i64(run.start_unix_ms),
        saturating_i64(run.duration_ms),
        run.span_count as i64,
        saturating_i64(run.total_tokens()),
        run.turns as i64,
        cost_nano_usd.unwrap_or(UNKNOWN_COST),
        run.outcome.as_str(),
        run.stalled,
        run.service,
        run.conversation_id,
        parent.map(|link| link.trace_id.to_string()),
        is_replay,
        run.failure(),
        names(Facet::Finding),
        names(Facet::Agent),
        names(Facet::Model),
        names(Facet::Tool),
        names(Facet::FailedTool),
        compressed.summary,
        compressed.run.weight_bytes,
        run.version,
        run.environment,
        run.user_id,
        stall_nano_usd(run),
        name_list::join(causes.iter().map(|cause| &cause.problem_id)),
        name_list::join(wastes),
        call_totals::to_list(&run.calls_by_model),
        call_totals::to_list(&run.calls_by_tool),
    ])
}

pub(super) fn summary(connection: &Connection, id: TraceId) -> Result<Option<Summary>> {
    Ok(summaries_where(connection, &id_in(&[id]))?.pop())
}

/// In any order.
pub(super) fn summaries(connection: &Connection, keys: &[u64]) -> Result<Vec<Summary>> {
    summaries_where(connection, &key_in(keys))
}

fn summaries_where(connection: &Connection, condition: &str) -> Result<Vec<Summary>> {
    let sql = format!("SELECT summary FROM runs WHERE {condition}");
    let stored: Vec<Vec<u8>> = select(connection, &sql, [], |row| row.get(0))?;
    stored.iter().map(|bytes| parse_summary(bytes)).collect()
}

fn parse_summary(stored: &[u8]) -> Result<Summary> {
    serde_json::from_slice(&decompress_summary(stored)?).map_err(|_| StoreError::Damaged)
}

pub(super) fn ids_within(
    connection: &Connection,
    range: RangeInclusive<u128>,
) -> Result<Vec<TraceId>> {
    let (min, max) = range.into_inner();
    let sql =
        format!("SELECT id FROM runs WHERE id BETWEEN '{min}' AND '{max}' LIMIT {MAX_MATCHES}");
    select_ids(connection, &sql, [])
}

pub(super) fn stats(connection: &Connection) -> Result<Stats> {
    let sql = "SELECT count(*) FILTER (is_agent_run),
                      coalesce(sum(spans) FILTER (is_agent_run), 0)::BIGINT,
                      count(*) FILTER (NOT is_agent_run)
               FROM runs";
    let stats = connection.query_row(sql, [], |row| {
        let mut stats = Stats::default();
        stats.runs = row.get(0)?;
        stats.spans = row.get(1)?;
        stats.other_traces = row.get(2)?;
        Ok(stats)
    });
    stats.or_failed()
}

pub(super) fn analysed_through(connection: &Connection) -> Result<u64> {
    // `max` would load the metadata of every row group, and this loads that of one. After deletions
    // it can give too low a value, which only makes some traces be analysed again.
    let sql = "SELECT analysed_through FROM runs ORDER BY analysed_through DESC LIMIT 1";
    Ok(select(connection, sql, [], |row| row.get(0))?
        .pop()
        .unwrap_or(0))
}

/// Up to `limit` runs whose time for review has come.
pub(super) fn due(connection: &Connection, now_ns: u64, limit: usize) -> Result<Vec<TraceId>> {
    let sql = format!("SELECT id FROM runs WHERE review_at <= '{now_ns}' LIMIT {limit}");
    select_ids(connection, &sql, [])
}

pub(super) fn not_saved_by(
    connection: &Connection,
    analyser: &str,
    limit: usize,
) -> Result<Vec<TraceId>> {
    let sql = format!("SELECT id FROM runs WHERE analyser <> ? LIMIT {limit}");
    select_ids(connection, &sql, [analyser])
}
