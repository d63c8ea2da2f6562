//! Turns waiting appends into one commit, with one chunk for each trace that got new records.
//!
//! Invariant: the encoder of an open trace matches that trace's stored chunks, and the known pieces
//! are stored. Whenever that may no longer hold, both are forgotten. A trace is read back when it
//! next grows.

use backtrail_domain::TraceId;
use duckdb::Connection;
use foldhash::{HashMap, HashSet};

use super::block_table;
use super::id_filter::IdFilter;
use super::placements::{Keys, Placement};
use super::records::{Records, before_first_block};
use crate::blocks::{Block, KnownPieces, Numbers, Packer};
use crate::clock::now_ns;
use crate::codec::{Encoder, PreparedTrace};
use crate::error::Result;
use crate::open_traces::{Incoming, OpenTraces, group_by_trace};

#[derive(Default)]
pub(super) struct Writer {
    /// That of the latest commit.
    pub(super) version: u64,
    /// A write failed, and whether it was stored all the same has not been found out yet.
    pub(super) must_reload: bool,
    pub(super) known_pieces: KnownPieces,
    /// While the file is being copied, the keys whose rows were replaced or deleted meanwhile.
    pub(super) changed_keys: Option<HashSet<u64>>,
    open_traces: OpenTraces,
    /// Loaded at the first write, to keep start-up short.
    stored_ids: Option<IdFilter>,
}

impl Writer {
    /// Returns how many new records each append had.
    pub(super) fn commit(
        &mut self,
        connection: &Connection,
        records: &Records,
        appends: &[&[PreparedTrace]],
    ) -> Result<Vec<usize>> {
        records.placements.file_if_many(connection)?;

        let result = self.encode_and_insert(connection, records, appends);
        if result.is_err() {
            // The encoders now know records that were not stored.
            self.forget_everything();
        }
        self.open_traces.trim(appends);
        result
    }

    pub(super) fn forget_everything(&mut self) {
        self.open_traces = OpenTraces::default();
        self.known_pieces = KnownPieces::default();
    }

    pub(super) fn forget_trace(&mut self, id: TraceId) {
        self.open_traces.forget(id);
    }

    /// To be called before the rows of these keys are replaced or deleted.
    pub(super) fn note_changed(&mut self, keys: &Keys) {
        if let Some(changed_keys) = &mut self.changed_keys {
            changed_keys.extend(keys.values());
        }
    }

    fn encode_and_insert(
        &mut self,
        connection: &Connection,
        records: &Records,
        appends: &[&[PreparedTrace]],
    ) -> Result<Vec<usize>> {
        let by_trace = group_by_trace(appends);

        // New traces take consecutive keys, and the commit's blocks follow them. So keys are
        // unique, and no block has a number below its trace's key, even if the clock goes back.
        let first_key = now_ns().max(self.version + 1);
        let first_number = self.open(connection, records, &by_trace, first_key)?;

        let mut packer = Packer::new(&mut self.known_pieces, Numbers::consecutive(first_number));
        let new_records = self
            .open_traces
            .pack(&by_trace, appends.len(), &mut packer, first_key);

        let blocks = packer.finish();
        self.insert(connection, records, &blocks)?;
        Ok(new_records)
    }

    fn insert(
        &mut self,
        connection: &Connection,
        records: &Records,
        blocks: &[Block],
    ) -> Result<()> {
        let Some(last) = blocks.last() else {
            return Ok(());
        };
        let stored = blocks
            .iter()
            .map(Block::stored)
            .collect::<Result<Vec<_>>>()?;
        block_table::commit(connection, &stored)?;
        self.version = last.number();

        let mut placements = Vec::new();
        for block in blocks {
            records.cache.add(block.clone());
            let entries = block.entries().iter();
            placements.extend(entries.map(|entry| Placement::new(block.number(), entry)));
        }
        records.placements.add(placements);
        Ok(())
    }

    /// Makes sure that these traces are open. Returns the number after the last key given out.
    fn open(
        &mut self,
        connection: &Connection,
        records: &Records,
        traces: &[Incoming],
        first_key: u64,
    ) -> Result<u64> {
        let ids = traces.iter().map(|incoming| incoming.id);
        let unopened: Vec<_> = ids
            .filter(|id| self.open_traces.key_of(*id).is_none())
            .collect();
        let stored_keys = self.stored_keys(connection, records, &unopened)?;
        let mut encoders = load_encoders(connection, records, &stored_keys)?;

        let mut next_key = first_key;
        for id in unopened {
            let key = stored_keys.get(&id).copied().unwrap_or_else(|| {
                next_key += 1;
                next_key - 1
            });
            self.open_traces
                .open(id, key, encoders.remove(&key).unwrap_or_default());
        }
        Ok(next_key)
    }

    /// The keys of those of `ids` that are stored. The others are noted as about to be.
    fn stored_keys(
        &mut self,
        connection: &Connection,
        records: &Records,
        ids: &[TraceId],
    ) -> Result<Keys> {
        let filter = match &mut self.stored_ids {
            Some(filter) => filter,
            unloaded => unloaded.insert(IdFilter::load(connection, &records.placements)?),
        };
        let mut maybe_stored = Vec::new();
        for &id in ids {
            let is_new = filter.insert(id);
            if !is_new {
                maybe_stored.push(id);
            }
        }
        records.placements.keys(connection, maybe_stored)
    }
}

/// For each key, an encoder that has caught up with the stored chunks.
fn load_encoders(
    connection: &Connection,
    records: &Records,
    keys: &Keys,
) -> Result<HashMap<u64, Encoder>> {
    let from_start = keys.values().map(|&key| (key, before_first_block(key)));
    let mut encoders: HashMap<u64, Encoder> = HashMap::default();
    records.for_each_chunk(connection, &from_start.collect(), |chunk| {
        encoders
            .entry(chunk.entry.key)
            .or_default()
            .load(chunk.bytes, chunk.pieces)
    })?;
    Ok(encoders)
}
