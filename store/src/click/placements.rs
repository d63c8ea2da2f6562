//! The `placements` and `deleted` tables, which lead from a trace to its streams and their blocks.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use backtrail_domain::TraceId;
use clickhouse::Row;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::client::{Client, read_id, stored_id};
use crate::blocks::Block;
use crate::error::Result;
use crate::id_prefix::MAX_MATCHES;
use crate::streams::Revision;

/// Where the chunks of some traces are. A trace that was never stored is missing.
pub(super) type Placements = HashMap<TraceId, Placed>;

#[derive(Default)]
pub(super) struct Placed {
    /// For the key of each stream that is not deleted, its blocks in order.
    pub(super) streams: BTreeMap<u64, Vec<u64>>,
    pub(super) deleted_keys: Vec<u64>,
}

impl Placed {
    /// What the run is listed under. `None` if the trace is deleted.
    pub(super) fn run_key(&self) -> Option<u64> {
        self.streams.keys().next().copied()
    }

    /// That of a reader who has read it all.
    pub(super) fn revision(&self) -> Revision {
        let mut revision = Revision::default();
        for (&key, blocks) in &self.streams {
            revision
                .last_blocks
                .extend(blocks.last().map(|&last| (key, last)));
            revision.chunks += blocks.len() as u64;
        }
        revision
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Row, Serialize, Deserialize)]
pub(super) struct StreamId {
    pub(super) id: u128,
    pub(super) key: u64,
}

impl StreamId {
    pub(super) fn new(id: TraceId, key: u64) -> Self {
        Self {
            id: stored_id(id),
            key,
        }
    }
}

#[derive(Row, Serialize)]
struct PlacementRow {
    id: u128,
    key: u64,
    block: u64,
    bytes: u64,
}

#[derive(Row, Deserialize)]
struct StreamRow {
    id: u128,
    key: u64,
    blocks: Vec<u64>,
    is_deleted: bool,
}

pub(super) fn load(client: &Client, ids: &[TraceId]) -> Result<Placements> {
    let mut placements = Placements::default();
    if ids.is_empty() {
        return Ok(placements);
    }
    let mut statement = client.statement();
    let by_id = statement.id_in(ids);
    let sql = format!(
        "SELECT id, key, arraySort(groupUniqArray(block)), toBool(key IN (SELECT key FROM deleted WHERE {by_id}))
         FROM placements WHERE {by_id} GROUP BY id, key"
    );
    for row in statement.select::<StreamRow>(&sql)? {
        let placed = placements.entry(read_id(row.id)?).or_default();
        if row.is_deleted {
            placed.deleted_keys.push(row.key);
        } else {
            placed.streams.insert(row.key, row.blocks);
        }
    }
    Ok(placements)
}

/// The keys that these traces' runs are listed under, without those that are not stored.
pub(super) fn run_keys(client: &Client, ids: &[TraceId]) -> Result<Vec<u64>> {
    Ok(load(client, ids)?
        .values()
        .filter_map(Placed::run_key)
        .collect())
}

/// The keys of the streams of a few traces whose ids are in a range, deleted ones aside.
pub(super) fn keys_within(client: &Client, ids: RangeInclusive<u128>) -> Result<Vec<u64>> {
    let within = format!(
        "id BETWEEN toUInt128('{}') AND toUInt128('{}')",
        ids.start(),
        ids.end()
    );
    client.statement().select(&format!(
        "SELECT arrayJoin(keys) FROM (
             SELECT groupUniqArray(key) AS keys FROM placements
             WHERE {within} AND key NOT IN (SELECT key FROM deleted WHERE {within})
             GROUP BY id LIMIT {MAX_MATCHES}
         )"
    ))
}

pub(super) fn insert(client: &Client, blocks: &[Block]) -> Result<()> {
    let mut rows = Vec::new();
    for block in blocks {
        rows.extend(block.entries().iter().map(|entry| PlacementRow {
            id: stored_id(entry.id),
            key: entry.key,
            block: block.number(),
            bytes: (entry.chunk_bytes + entry.new_text_bytes) as u64,
        }));
    }
    client.insert("placements", &rows)
}

pub(super) fn mark_deleted(client: &Client, streams: &[StreamId]) -> Result<()> {
    client.insert("deleted", streams)
}

/// The oldest of the streams that are marked and not yet erased.
pub(super) fn deleted(client: &Client, limit: usize) -> Result<Vec<StreamId>> {
    client.statement().select(&format!(
        "SELECT DISTINCT id, key FROM deleted ORDER BY key LIMIT {limit}"
    ))
}
