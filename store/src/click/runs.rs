//! The `runs` table: each run's summary, beside the columns that queries filter and sort by.

use backtrail_domain::{CallTotals, Facet, Summary, TraceId};
use clickhouse::Row;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::client::{Client, read_id, stored_id};
use super::placements::{self, Placed, StreamId};
use super::shared::Shared;
use crate::contract::Analysed;
use crate::engine::saturating_i64;
use crate::error::{OrFailed, Result, StoreError};
use crate::money::{UNKNOWN_COST, nano_usd, stall_nano_usd};
use crate::outline::Section;
use crate::streams::Revision;

/// The latest row of each run that exists. A query goes on with `AND`.
pub(super) const RUNS: &str = "runs FINAL WHERE NOT is_gone";

type Calls = (String, u64, u64, u64, u64, i64);

#[derive(Default, Row, Serialize)]
struct RunRow {
    key: u64,
    id: u128,
    revision: u64,
    is_gone: bool,
    version: u64,
    analyser: String,
    review_at: Option<u64>,
    is_agent_run: bool,
    start_ms: i64,
    duration_ms: i64,
    spans: u64,
    tokens: i64,
    turns: i64,
    cost_nano_usd: i64,
    stall_nano_usd: i64,
    stalled: bool,
    parent: u128,
    outcomes: Vec<String>,
    findings: Vec<String>,
    problems: Vec<String>,
    failures: Vec<String>,
    agents: Vec<String>,
    models: Vec<String>,
    tools: Vec<String>,
    failed_tools: Vec<String>,
    services: Vec<String>,
    agent_versions: Vec<String>,
    environments: Vec<String>,
    user_ids: Vec<String>,
    conversations: Vec<String>,
    origins: Vec<String>,
    wastes: Vec<i64>,
    model_calls: Vec<Calls>,
    tool_calls: Vec<Calls>,
    weight_bytes: u64,
    summary: String,
    #[serde(with = "serde_bytes")]
    outline_steps: Vec<u8>,
    #[serde(with = "serde_bytes")]
    outline_spans: Vec<u8>,
}

impl RunRow {
    fn new(analysed: &Analysed, key: u64, revision: &Revision, analyser: &str) -> Result<Self> {
        let run = &analysed.summary;
        let names = |facet: Facet| facet.names_of(run);
        let causes = run.causes();
        let outline = analysed.outline.as_ref();
        Ok(Self {
            key,
            id: stored_id(run.trace_id),
            revision: revision.chunks,
            is_gone: false,
            version: analysed.version,
            analyser: analyser.to_owned(),
            review_at: analysed.review_at_ns,
            is_agent_run: run.is_agent_run,
            start_ms: saturating_i64(run.start_unix_ms),
            duration_ms: saturating_i64(run.duration_ms),
            spans: run.span_count as u64,
            tokens: saturating_i64(run.total_tokens()),
            turns: run.turns as i64,
            cost_nano_usd: run.cost_usd.map_or(UNKNOWN_COST, nano_usd),
            stall_nano_usd: stall_nano_usd(run),
            stalled: run.stalled,
            parent: run
                .parent
                .as_ref()
                .map_or(0, |link| stored_id(link.trace_id)),
            outcomes: names(Facet::Outcome),
            findings: names(Facet::Finding),
            problems: causes
                .iter()
                .map(|cause| cause.problem_id.clone())
                .collect(),
            failures: names(Facet::Failure),
            agents: names(Facet::Agent),
            models: names(Facet::Model),
            tools: names(Facet::Tool),
            failed_tools: names(Facet::FailedTool),
            services: names(Facet::Service),
            agent_versions: names(Facet::Version),
            environments: names(Facet::Environment),
            user_ids: names(Facet::UserId),
            conversations: names(Facet::Conversation),
            origins: names(Facet::Origin),
            wastes: causes
                .iter()
                .map(|cause| nano_usd(cause.wasted_usd))
                .collect(),
            model_calls: run.calls_by_model.iter().map(stored_calls).collect(),
            tool_calls: run.calls_by_tool.iter().map(stored_calls).collect(),
            weight_bytes: analysed.weight_bytes as u64,
            summary: serde_json::to_string(run).or_failed()?,
            outline_steps: outline
                .map(|outline| outline.steps.clone())
                .unwrap_or_default(),
            outline_spans: outline
                .map(|outline| outline.spans.clone())
                .unwrap_or_default(),
        })
    }

    /// Wins over every row of its key, even one that is saved later. No key is used twice.
    fn tombstone(stream: StreamId) -> Self {
        Self {
            key: stream.key,
            id: stream.id,
            revision: u64::MAX,
            is_gone: true,
            // The index on this column then need not stretch back to 1970.
            start_ms: (stream.key / 1_000_000) as i64,
            ..Self::default()
        }
    }
}

fn stored_calls(totals: &CallTotals) -> Calls {
    let cost = nano_usd(totals.cost_usd).max(0);
    (
        totals.name.clone(),
        totals.calls,
        totals.errors,
        totals.tokens,
        totals.unpriced,
        cost,
    )
}

pub(super) fn save(shared: &Shared, runs: &[Analysed], analyser: &str) -> Result<()> {
    let epoch_before = shared.nodes.epoch()?;
    let ids: Vec<_> = runs.iter().map(|run| run.summary.trace_id).collect();
    let placements = placements::load(&shared.client, &ids)?;

    let mut rows = Vec::new();
    let mut marks = Vec::new();
    for (run, id) in runs.iter().zip(ids) {
        let Some(placed) = placements.get(&id) else {
            continue;
        };
        let stream = |key: &u64| StreamId::new(id, *key);
        marks.extend(
            placed
                .deleted_keys
                .iter()
                .map(|key| shared.given_up(stream(key))),
        );
        let Some(revision) = revision_to_save(run, placed) else {
            continue;
        };

        let mut keys = revision.last_blocks.keys();
        if let Some(&lowest) = keys.next() {
            rows.push(RunRow::new(run, lowest, &revision, analyser)?);
        }
        // A node that had not yet seen the lowest key may have listed the run under another.
        rows.extend(keys.map(|key| RunRow::tombstone(stream(key))));
        marks.extend(
            revision
                .last_blocks
                .iter()
                .map(|(key, block)| shared.analysed(stream(key), *block)),
        );
    }
    let inserted = shared.client.insert("runs", &rows);
    let epoch_after = inserted.and_then(|()| shared.nodes.epoch());
    // An insert that failed may have been stored all the same, so its rows are in doubt too.
    let is_sweep_ruled_out = matches!(epoch_after, Ok(epoch) if epoch == epoch_before);
    if !is_sweep_ruled_out {
        let streams = rows.iter().map(|row| StreamId {
            id: row.id,
            key: row.key,
        });
        shared.maybe_swept.lock().extend(streams);
    }
    epoch_after?;
    take_back_if_swept(shared)?;
    shared.insert_marks(&marks)
}

/// A sweep ends by erasing its tombstones, so a row that arrives after it would bring a run back.
fn take_back_if_swept(shared: &Shared) -> Result<()> {
    let mut streams = shared.maybe_swept.lock();
    let ids: Vec<_> = streams
        .iter()
        .map(|stream| read_id(stream.id))
        .collect::<Result<_>>()?;
    let placements = placements::load(&shared.client, &ids)?;

    let mut swept = Vec::new();
    for (stream, id) in streams.iter().zip(ids) {
        let placed = placements.get(&id);
        if !placed.is_some_and(|placed| placed.streams.contains_key(&stream.key)) {
            swept.push(*stream);
        }
    }
    remove(&shared.client, &swept)?;
    placements::mark_deleted(&shared.client, &swept)?;
    streams.clear();
    Ok(())
}

/// `None` if some of what was read has been deleted since.
fn revision_to_save(run: &Analysed, placed: &Placed) -> Option<Revision> {
    let revision = run.revision.clone().unwrap_or_else(|| placed.revision());
    let is_stored = revision
        .last_blocks
        .keys()
        .all(|key| placed.streams.contains_key(key));
    is_stored.then_some(revision)
}

pub(super) fn remove(client: &Client, streams: &[StreamId]) -> Result<()> {
    let rows: Vec<_> = streams
        .iter()
        .map(|stream| RunRow::tombstone(*stream))
        .collect();
    client.insert("runs", &rows)
}

/// In any order.
pub(super) fn summaries(client: &Client, keys: &[u64]) -> Result<Vec<Summary>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let mut statement = client.statement();
    let sql = format!(
        "SELECT summary FROM {RUNS} AND {}",
        statement.is_in("key", keys)
    );
    let stored: Vec<String> = statement.select(&sql)?;
    let parse = |json: &String| serde_json::from_str(json).map_err(|_| StoreError::Damaged);
    stored.iter().map(parse).collect()
}

pub(super) fn summary(client: &Client, id: TraceId) -> Result<Option<Summary>> {
    let Some(placed) = placements::load(client, &[id])?.remove(&id) else {
        return Ok(None);
    };
    // Until it is analysed again, a run may still be listed under a key that is not its lowest.
    let keys: Vec<_> = placed.streams.into_keys().collect();
    Ok(summaries(client, &keys)?.pop())
}

pub(super) fn ids_among(client: &Client, keys: &[u64]) -> Result<Vec<TraceId>> {
    let mut statement = client.statement();
    let sql = format!(
        "SELECT DISTINCT id FROM {RUNS} AND {}",
        statement.is_in("key", keys)
    );
    statement.select_ids(&sql)
}

#[derive(Row, Deserialize)]
struct SectionRow {
    key: u64,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

/// One section for each key, or `None` for a run that has no outline.
pub(super) fn outlines(
    client: &Client,
    keys: &[u64],
    section: Section,
) -> Result<Vec<Option<Vec<u8>>>> {
    let column = match section {
        Section::Steps => "outline_steps",
        Section::Spans => "outline_spans",
    };
    let mut statement = client.statement();
    let sql = format!(
        "SELECT key, {column} FROM {RUNS} AND notEmpty({column}) AND {}",
        statement.is_in("key", keys)
    );
    let rows: Vec<SectionRow> = statement.select(&sql)?;
    let mut by_key: HashMap<_, _> = rows.into_iter().map(|row| (row.key, row.bytes)).collect();
    Ok(keys.iter().map(|key| by_key.remove(key)).collect())
}

/// Only of this node's share. So nodes with different settings do not undo each other's work.
pub(super) fn outdated(
    shared: &Shared,
    analyser: &str,
    now_ns: u64,
    limit: usize,
) -> Result<Vec<TraceId>> {
    let mut statement = shared.client.statement();
    let is_due = format!("review_at <= {now_ns}");
    // A tombstone has no analyser, and the index can pass it over.
    let is_anothers = format!(
        "analyser <> {} AND analyser <> ''",
        statement.text(analyser)
    );
    let own_share = shared.nodes.own_share()?;

    // Two queries, so that each can use its index.
    let mut ids = Vec::new();
    for condition in [is_due, is_anothers] {
        ids.extend(statement.select_ids(&format!(
            "SELECT id FROM {RUNS} AND {condition} AND {own_share} LIMIT {limit}"
        ))?);
    }
    ids.truncate(limit);
    Ok(ids)
}
