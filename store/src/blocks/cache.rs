//! The blocks that were used lately, and reading chunks with their pieces through them.

use std::sync::Arc;

use foldhash::HashMap;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::{Block, Entry, blocks_of};
use crate::error::{Result, StoreError};

const CACHE_BYTES: u64 = 32 << 20;
const TYPICAL_BLOCK_BYTES: u64 = 16 << 10;
/// A long trace may share each of its blocks with others, so only this many are held at once.
const RECORD_BLOCKS_AT_ONCE: usize = 256;

/// Asks the database for the blocks with these numbers, and visits those that exist.
pub(crate) type Fetch<'a> = &'a dyn Fn(&[u64], &mut dyn FnMut(Block) -> Result<()>) -> Result<()>;

pub(crate) struct StoredChunk<'a> {
    pub(crate) entry: &'a Entry,
    pub(crate) block: u64,
    pub(crate) bytes: &'a [u8],
    pub(crate) pieces: &'a [Arc<str>],
}

/// The writer adds what it commits, so analysis seldom has to ask the database.
pub(crate) struct BlockCache(Cache<u64, Block, ByMemory>);

#[derive(Clone)]
struct ByMemory;

impl Weighter<u64, Block> for ByMemory {
    fn weight(&self, _number: &u64, block: &Block) -> u64 {
        block.weight_bytes() as u64
    }
}

impl Default for BlockCache {
    fn default() -> Self {
        let typical_count = (CACHE_BYTES / TYPICAL_BLOCK_BYTES) as usize;
        Self(Cache::with_weighter(typical_count, CACHE_BYTES, ByMemory))
    }
}

impl BlockCache {
    /// Those of the blocks that exist, by number.
    fn load(&self, fetch: Fetch, numbers: &[u64]) -> Result<HashMap<u64, Block>> {
        let mut blocks = HashMap::default();
        let mut uncached = Vec::new();
        for &number in numbers {
            if let Some(block) = self.0.get(&number) {
                blocks.insert(number, block);
            } else {
                uncached.push(number);
            }
        }

        fetch(&uncached, &mut |block| {
            self.add(block.clone());
            blocks.insert(block.number(), block);
            Ok(())
        })?;
        Ok(blocks)
    }

    pub(crate) fn add(&self, block: Block) {
        self.0.insert(block.number(), block);
    }

    pub(crate) fn clear(&self) {
        self.0.clear();
    }

    /// Visits the wanted chunks of these record blocks, in the order given.
    pub(crate) fn for_each_chunk(
        &self,
        fetch: Fetch,
        numbers: &[u64],
        is_wanted: impl Fn(u64, &Entry) -> bool,
        mut visit: impl FnMut(StoredChunk) -> Result<()>,
    ) -> Result<()> {
        for group in numbers.chunks(RECORD_BLOCKS_AT_ONCE) {
            let record_blocks = self.load(fetch, group)?;

            let mut chunks = Vec::new();
            for &number in group {
                let Some(Block::Records(block)) = record_blocks.get(&number) else {
                    return Err(StoreError::Damaged);
                };
                let wanted = block.chunks().filter(|(entry, _)| is_wanted(number, entry));
                chunks.extend(wanted.map(|(entry, bytes)| (number, entry, bytes)));
            }

            let entries: Vec<_> = chunks.iter().map(|(_, entry, _)| *entry).collect();
            let pieces = self.pieces_of(fetch, &entries)?;
            for ((block, entry, bytes), pieces) in chunks.into_iter().zip(&pieces) {
                visit(StoredChunk {
                    entry,
                    block,
                    bytes,
                    pieces,
                })?;
            }
        }
        Ok(())
    }

    fn pieces_of(&self, fetch: Fetch, entries: &[&Entry]) -> Result<Vec<Vec<Arc<str>>>> {
        let addresses = entries.iter().flat_map(|entry| &entry.pieces);

        let text_blocks = self.load(fetch, &blocks_of(addresses))?;

        let mut pieces_by_entry = Vec::with_capacity(entries.len());
        for entry in entries {
            let mut pieces = Vec::with_capacity(entry.pieces.len());
            for address in &entry.pieces {
                let Some(Block::Text(block)) = text_blocks.get(&address.block) else {
                    return Err(StoreError::Damaged);
                };
                pieces.push(
                    block
                        .piece(address.index)
                        .ok_or(StoreError::Damaged)?
                        .clone(),
                );
            }
            pieces_by_entry.push(pieces);
        }
        Ok(pieces_by_entry)
    }
}
