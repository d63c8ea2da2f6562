//! Says whose the chunks of a record block are, and which pieces each needs.
//!
//! Invariant: postcard writes fields by position, so their order and types are the stored format.

use backtrail_domain::TraceId;
use serde::{Deserialize, Serialize};

use crate::compression::{compress, decompress};
use crate::error::{OrFailed, Result, StoreError};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PieceAddress {
    /// The number of its text block.
    pub(crate) block: u64,
    pub(crate) index: u32,
}

/// The numbers of the text blocks that hold these pieces, once each and in rising order.
pub(crate) fn blocks_of<'a>(addresses: impl IntoIterator<Item = &'a PieceAddress>) -> Vec<u64> {
    let mut numbers: Vec<_> = addresses.into_iter().map(|address| address.block).collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

#[derive(Default)]
pub(crate) struct Directory {
    /// In the order of the chunks.
    pub(crate) entries: Vec<Entry>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) id: TraceId,
    /// Names the series of chunks that this one continues. A trace that is deleted and sent again
    /// gets another key.
    pub(crate) key: u64,
    /// The chunk is its key's first.
    pub(crate) is_first: bool,
    pub(crate) chunk_bytes: usize,
    /// The size of the pieces that this chunk was the first to need.
    pub(crate) new_text_bytes: usize,
    /// The pieces that the chunk adds to its trace, in order.
    pub(crate) pieces: Vec<PieceAddress>,
}

/// An [`Entry`] whose large numbers are differences from those before them.
#[derive(Serialize, Deserialize)]
struct StoredEntry {
    id: [u8; 16],
    key_step: i64,
    is_first: bool,
    chunk_bytes: usize,
    new_text_bytes: usize,
    pieces: Vec<PieceRun>,
}

/// Pieces that follow one another in one text block.
#[derive(Serialize, Deserialize)]
struct PieceRun {
    block_step: i64,
    first_index: u32,
    count: u32,
}

impl Directory {
    /// `number` is that of the record block, as below.
    pub(crate) fn parse(number: u64, stored: &[u8]) -> Result<Self> {
        let stored: Vec<StoredEntry> =
            postcard::from_bytes(&decompress(stored)?).map_err(|_| StoreError::Damaged)?;

        let mut key = number;
        let mut entries = Vec::with_capacity(stored.len());
        for entry in stored {
            key = key.wrapping_add_signed(entry.key_step);
            entries.push(Entry {
                id: TraceId::from_bytes(&entry.id).map_err(|_| StoreError::Damaged)?,
                key,
                is_first: entry.is_first,
                chunk_bytes: entry.chunk_bytes,
                new_text_bytes: entry.new_text_bytes,
                pieces: addresses_in(number, &entry.pieces),
            });
        }
        Ok(Self { entries })
    }

    pub(super) fn stored(&self, number: u64) -> Result<Vec<u8>> {
        let mut previous_key = number;
        let mut stored = Vec::with_capacity(self.entries.len());
        for entry in &self.entries {
            stored.push(StoredEntry {
                id: entry.id.to_bytes(),
                key_step: entry.key.wrapping_sub(previous_key).cast_signed(),
                is_first: entry.is_first,
                chunk_bytes: entry.chunk_bytes,
                new_text_bytes: entry.new_text_bytes,
                pieces: runs_of(number, &entry.pieces),
            });
            previous_key = entry.key;
        }
        compress(&postcard::to_stdvec(&stored).or_failed()?)
    }
}

fn runs_of(mut previous_block: u64, addresses: &[PieceAddress]) -> Vec<PieceRun> {
    let follows = |a: &PieceAddress, b: &PieceAddress| a.block == b.block && a.index + 1 == b.index;

    let mut runs = Vec::new();
    for run in addresses.chunk_by(follows) {
        runs.push(PieceRun {
            block_step: run[0].block.wrapping_sub(previous_block).cast_signed(),
            first_index: run[0].index,
            count: run.len() as u32,
        });
        previous_block = run[0].block;
    }
    runs
}

fn addresses_in(mut block: u64, runs: &[PieceRun]) -> Vec<PieceAddress> {
    let mut addresses = Vec::new();
    for run in runs {
        block = block.wrapping_add_signed(run.block_step);
        let indices = run.first_index..run.first_index.saturating_add(run.count);
        addresses.extend(indices.map(|index| PieceAddress { block, index }));
    }
    addresses
}
