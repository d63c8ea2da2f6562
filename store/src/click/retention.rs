//! Chooses traces to delete, and marks them. `sweep` then erases them.

use backtrail_domain::TraceId;
use foldhash::HashSet;

use super::client::Client;
use super::labels::{self, PINNED};
use super::nodes::Lock;
use super::placements::{self, StreamId};
use super::shared::Shared;
use super::{days, outbox, runs};
use crate::clock::now_ns;
use crate::contract::Pins;
use crate::error::Result;
use crate::size_limit::{TRACE_OVERHEAD_BYTES, share_to_free};

/// Pins and notes wait while this many traces are deleted.
const DELETIONS_PER_LOCK: usize = 10_000;
/// What is left has expired at the next look too.
const MAX_EXPIRED: usize = 500_000;
/// Senders may begin new streams for as long as they like, so deleting cannot wait for the last.
const MAX_PASSES: usize = 4;

pub(super) const NOT_DELETED: &str = "key NOT IN (SELECT key FROM deleted)";

pub(super) fn size_bytes(client: &Client) -> Result<u64> {
    client.statement().select_one(
        "SELECT toUInt64(ifNull(sum(total_bytes), 0)) FROM system.tables
         WHERE database = currentDatabase()",
    )
}

pub(super) fn has_deleted(client: &Client) -> Result<bool> {
    client
        .statement()
        .select_one("SELECT toBool(count() > 0) FROM deleted")
}

pub(super) fn expired(client: &Client, before_ns: u64, max_bytes: u64) -> Result<Vec<TraceId>> {
    let before_ns = days::in_whole_days(before_ns, now_ns());
    let share = share_to_free(size_bytes(client)?, max_bytes);
    // What another node has just deleted still takes space, and must not be made up for again.
    if share == 0.0 || has_deleted(client)? {
        return last_written_before(client, before_ns);
    }

    client.statement().select_ids(&format!(
        "SELECT id FROM (
             SELECT id, version, sum(size) OVER (ORDER BY version, first_key) - size AS older_bytes
             FROM (
                 SELECT id, min(key) AS first_key, max(block) AS version, sum(bytes) + {TRACE_OVERHEAD_BYTES} AS size
                 FROM placements WHERE {NOT_DELETED} AND id NOT IN ({PINNED}) GROUP BY id
             )
         )
         WHERE version < {before_ns}
            OR older_bytes < {share:.6} * (SELECT sum(bytes) + {TRACE_OVERHEAD_BYTES} * uniq(id) FROM placements)
         ORDER BY older_bytes LIMIT {MAX_EXPIRED}"
    ))
}

fn last_written_before(client: &Client, before_ns: u64) -> Result<Vec<TraceId>> {
    // The inner query can use the index, so a look that finds little reads little.
    client.statement().select_ids(&format!(
        "SELECT id FROM placements
         WHERE id IN (SELECT id FROM placements WHERE block < {before_ns} AND {NOT_DELETED})
           AND {NOT_DELETED} AND id NOT IN ({PINNED})
         GROUP BY id HAVING max(block) < {before_ns} ORDER BY max(block), min(key) LIMIT {MAX_EXPIRED}"
    ))
}

/// Returns the ids that it deleted, once each and in the order given.
pub(super) fn delete(shared: &Shared, ids: &[TraceId], pins: Pins) -> Result<Vec<TraceId>> {
    let mut deleted = Vec::new();
    for group in ids.chunks(DELETIONS_PER_LOCK) {
        let held = shared.nodes.lock(Lock::Labels)?;
        let mut doomed = group.to_vec();
        match pins {
            Pins::Spared => {
                let pinned = HashSet::from_iter(labels::pinned_among(&shared.client, group)?);
                doomed.retain(|id| !pinned.contains(id));
            }
            // A run that merely expired is still announced.
            Pins::Ignored => outbox::remove_about(&shared.client, group)?,
        }

        held.check()?;
        // First, since nothing else would lead to them if this were cut off.
        labels::remove_of_traces(&shared.client, &doomed)?;
        let mut were_stored = delete_streams(shared, &doomed)?;
        deleted.extend(doomed.into_iter().filter(|id| were_stored.remove(id)));
    }
    Ok(deleted)
}

/// Returns the traces that had any.
///
/// A stream that appears meanwhile may have been analysed with the others, and could then never be
/// listed alone. So it looks again until it finds none.
fn delete_streams(shared: &Shared, ids: &[TraceId]) -> Result<HashSet<TraceId>> {
    let mut were_stored = HashSet::default();
    for _ in 0..MAX_PASSES {
        let mut streams = Vec::new();
        for (id, placed) in placements::load(&shared.client, ids)? {
            for &key in placed.streams.keys() {
                streams.push(StreamId::new(id, key));
                were_stored.insert(id);
            }
        }
        if streams.is_empty() {
            break;
        }
        placements::mark_deleted(&shared.client, &streams)?;
        unlist(shared, &streams)?;
    }
    Ok(were_stored)
}

/// Takes deleted streams off the list of runs, and tells the other nodes.
pub(super) fn unlist(shared: &Shared, streams: &[StreamId]) -> Result<()> {
    runs::remove(&shared.client, streams)?;
    let marks: Vec<_> = streams
        .iter()
        .map(|stream| shared.given_up(*stream))
        .collect();
    shared.insert_marks(&marks)
}
