//! Reads traces from their streams.

use backtrail_domain::{Trace, TraceId};
use foldhash::{HashMap, HashSet};

use super::block_table;
use super::placements::{self, Placements};
use super::shared::Shared;
use crate::blocks::{Entry, Fetch, StoredChunk};
use crate::contract::Tail;
use crate::error::{Result, StoreError};

impl Shared {
    pub(super) fn follow(&self, tails: &mut [&mut Tail]) -> Result<Vec<Trace>> {
        let ids: Vec<_> = tails.iter().map(|tail| tail.id).collect();
        let placements = placements::load(&self.client, &ids)?;
        for tail in tails.iter() {
            let is_stored = |key| {
                placements
                    .get(&tail.id)
                    .is_some_and(|placed| placed.streams.contains_key(&key))
            };
            if !tail.streams.keys().all(is_stored) {
                return Err(StoreError::NoSuchTrace(tail.id));
            }
        }

        let positions: HashMap<TraceId, usize> = ids.iter().copied().zip(0..).collect();
        let unread = Unread::new(&placements, |id, key| {
            tails[positions[&id]].streams.read_through(key)
        });
        let mut traces: Vec<_> = ids.into_iter().map(Trace::new).collect();
        self.for_each_chunk(&unread, |chunk| {
            let index = positions[&chunk.entry.id];
            let tail = &mut tails[index];
            tail.version = tail.version.max(chunk.block);
            tail.streams.decode(&chunk, &mut traces[index])
        })?;
        Ok(traces)
    }

    /// In the order of their blocks.
    pub(super) fn for_each_chunk(
        &self,
        unread: &Unread,
        visit: impl FnMut(StoredChunk) -> Result<()>,
    ) -> Result<()> {
        let mut numbers: Vec<_> = unread.0.iter().map(|(block, _)| *block).collect();
        numbers.sort_unstable();
        numbers.dedup();

        let fetch: Fetch = &|numbers, visit| block_table::for_each(&self.client, numbers, visit);
        let is_wanted = |block: u64, entry: &Entry| unread.0.contains(&(block, entry.key));
        self.cache.for_each_chunk(fetch, &numbers, is_wanted, visit)
    }
}

/// Chunks, each as its block and its stream's key.
pub(super) struct Unread(HashSet<(u64, u64)>);

impl Unread {
    /// `read_through` gives the last block of a trace's stream that is not wanted.
    pub(super) fn new(placements: &Placements, read_through: impl Fn(TraceId, u64) -> u64) -> Self {
        let mut chunks = HashSet::default();
        for (&id, placed) in placements {
            for (&key, blocks) in &placed.streams {
                let last_read = read_through(id, key);
                chunks.extend(
                    blocks
                        .iter()
                        .filter(|block| **block > last_read)
                        .map(|&block| (block, key)),
                );
            }
        }
        Self(chunks)
    }
}
