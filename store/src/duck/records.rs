//! Reads traces' chunks, each with its pieces, from the blocks that hold them.

use backtrail_domain::{Trace, TraceId};
use duckdb::Connection;
use foldhash::HashMap;

use super::block_table;
use super::placements::Placements;
use crate::blocks::{BlockCache, Entry, Fetch, StoredChunk};
use crate::contract::Tail;
use crate::error::Result;
use crate::packed;

#[derive(Default)]
pub(super) struct Records {
    pub(super) placements: Placements,
    pub(super) cache: BlockCache,
}

impl Records {
    /// Decodes what is new to each tail.
    pub(super) fn follow(
        &self,
        connection: &Connection,
        tails: &mut [&mut Tail],
    ) -> Result<Vec<Trace>> {
        let without_key = tails.iter().filter(|tail| tail.key.is_none());
        let keys = self
            .placements
            .keys(connection, without_key.map(|tail| tail.id))?;

        let mut tail_by_key: HashMap<u64, usize> = HashMap::default();
        let mut after_by_key = HashMap::default();
        for (index, tail) in tails.iter_mut().enumerate() {
            tail.key = tail.key.or_else(|| keys.get(&tail.id).copied());
            if let Some(key) = tail.key {
                tail_by_key.insert(key, index);
                after_by_key.insert(key, tail.version.max(before_first_block(key)));
            }
        }

        let mut traces: Vec<_> = tails.iter().map(|tail| Trace::new(tail.id)).collect();
        self.for_each_chunk(connection, &after_by_key, |chunk| {
            let index = tail_by_key[&chunk.entry.key];
            let tail = &mut tails[index];
            tail.version = chunk.block;
            tail.decoder
                .decode(chunk.bytes, chunk.pieces, &mut traces[index])
        })?;
        Ok(traces)
    }

    pub(super) fn packed(&self, connection: &Connection, id: TraceId) -> Result<Option<Vec<u8>>> {
        let Some(key) = self.placements.keys(connection, [id])?.remove(&id) else {
            return Ok(None);
        };
        let from_start = HashMap::from_iter([(key, before_first_block(key))]);
        let mut packed = Vec::new();
        self.for_each_chunk(connection, &from_start, |chunk| {
            packed::push_chunk(&mut packed, chunk.bytes, chunk.pieces)
        })?;
        Ok(Some(packed))
    }

    /// Visits the chunks of these keys in order, each key's from after the block given with it.
    pub(super) fn for_each_chunk(
        &self,
        connection: &Connection,
        after_by_key: &HashMap<u64, u64>,
        visit: impl FnMut(StoredChunk) -> Result<()>,
    ) -> Result<()> {
        let numbers = self.placements.blocks(connection, after_by_key)?;
        let is_wanted = |number: u64, entry: &Entry| {
            after_by_key
                .get(&entry.key)
                .is_some_and(|after| number > *after)
        };
        let fetch: Fetch = &|numbers, visit| block_table::for_each(connection, numbers, visit);
        self.cache.for_each_chunk(fetch, &numbers, is_wanted, visit)
    }
}

/// No block of a trace has a number below its key, so even a first reading can skip older rows.
pub(super) fn before_first_block(key: u64) -> u64 {
    key - 1
}
