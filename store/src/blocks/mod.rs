//! What a commit stores: *blocks*, each compressed as a whole and found by its number.
//!
//! A *text block* holds pieces of long strings. A piece is stored when it is first seen, and any
//! trace can then refer to it, so a system prompt or a conversation's history is kept once. A
//! *record block* holds the chunks of many traces, so that small ones compress together. Its
//! *directory* says whose each chunk is, and which pieces it needs. Every block has a *filter*, by
//! which a search can pass it over.
//!
//! Nothing here knows a database.
//!
//! Invariants: users' stores hold this format. Numbers only rise, and a record block's is above
//! those of the text blocks that it needs. A block changes only by losing what was deleted.

mod cache;
mod directory;
mod filter;
mod packer;
mod records;
mod text;

use std::sync::Arc;

pub(crate) use self::cache::{BlockCache, Fetch, StoredChunk};
pub(crate) use self::directory::{Directory, Entry, PieceAddress, blocks_of};
pub(crate) use self::filter::Probe;
pub(crate) use self::packer::{KnownPieces, Numbers, Packer};
pub(crate) use self::records::RecordBlock;
pub(crate) use self::text::TextBlock;
use crate::error::Result;

#[derive(Clone)]
pub(crate) enum Block {
    Records(Arc<RecordBlock>),
    Text(Arc<TextBlock>),
}

/// A block as it is stored. Its sections are kept apart, so that each can be read alone.
pub(crate) struct StoredBlock {
    pub(crate) number: u64,
    /// Empty for a text block.
    pub(crate) directory: Vec<u8>,
    pub(crate) filter: Vec<u8>,
    pub(crate) body: Vec<u8>,
}

impl Block {
    pub(crate) fn parse(number: u64, directory: &[u8], body: &[u8]) -> Result<Self> {
        if directory.is_empty() {
            return Ok(Self::Text(Arc::new(TextBlock::parse(number, body)?)));
        }
        let block = RecordBlock::parse(number, directory, body)?;
        Ok(Self::Records(Arc::new(block)))
    }

    pub(crate) fn number(&self) -> u64 {
        match self {
            Self::Records(block) => block.number,
            Self::Text(block) => block.number,
        }
    }

    pub(crate) fn stored(&self) -> Result<StoredBlock> {
        match self {
            Self::Records(block) => block.stored(),
            Self::Text(block) => block.stored(),
        }
    }

    /// The directory's entries, of which a text block has none.
    pub(crate) fn entries(&self) -> &[Entry] {
        match self {
            Self::Records(block) => &block.directory.entries,
            Self::Text(_) => &[],
        }
    }

    /// The block without these chunks or pieces. `None` if nothing is left.
    pub(crate) fn without(
        &self,
        is_deleted: impl Fn(&Entry) -> bool,
        is_unused: impl Fn(&PieceAddress) -> bool,
    ) -> Option<Self> {
        match self {
            Self::Records(records) => Some(Self::Records(Arc::new(records.without(is_deleted)?))),
            Self::Text(text) => {
                let block = text.number;
                let rest = text.without(|index| is_unused(&PieceAddress { block, index }))?;
                Some(Self::Text(Arc::new(rest)))
            }
        }
    }

    /// Roughly the memory that it takes.
    pub(crate) fn weight_bytes(&self) -> usize {
        match self {
            Self::Records(block) => block.weight_bytes(),
            Self::Text(block) => block.weight_bytes(),
        }
    }
}
