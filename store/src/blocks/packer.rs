//! Packs the chunks and the new pieces of one commit into blocks.

use std::mem;
use std::sync::Arc;

use backtrail_domain::TraceId;
use quick_cache::unsync::Cache;

use super::directory::{Entry, PieceAddress};
use super::{Block, RecordBlock, StoredChunk, TextBlock};
use crate::codec::{KeepPiece, SymbolHash, hash_of_piece};

/// Before compression. Larger blocks compress better, but a reader must decompress all of one.
const BLOCK_BYTES: usize = 64 << 10;

const MAX_KNOWN_PIECES: usize = 250_000;

/// Where the pieces are that were used lately.
///
/// One that has been forgotten, as after a restart, is simply stored again. That costs less than
/// an index of every piece on disk would.
///
/// Invariant: every address leads to a stored piece, or to one in the commit being made.
pub(crate) struct KnownPieces(Cache<SymbolHash, PieceAddress>);

impl Default for KnownPieces {
    fn default() -> Self {
        Self(Cache::new(MAX_KNOWN_PIECES))
    }
}

impl KnownPieces {
    /// Notes the pieces of a chunk that another writer stored.
    pub(crate) fn learn(&mut self, chunk: &StoredChunk) {
        for (piece, address) in chunk.pieces.iter().zip(&chunk.entry.pieces) {
            self.0.insert(hash_of_piece(piece), *address);
        }
    }

    pub(crate) fn forget(&mut self, is_forgotten: impl Fn(&PieceAddress) -> bool) {
        self.0.retain(|_, address| !is_forgotten(address));
    }
}

pub(crate) struct Packer<'a> {
    known_pieces: &'a mut KnownPieces,
    numbers: Numbers,
    text: Option<TextBlock>,
    text_bytes: usize,
    /// It gets its number when it is full, so that this is above those of its pieces.
    records: RecordBlock,
    full_blocks: Vec<Block>,
}

impl<'a> Packer<'a> {
    pub(crate) fn new(known_pieces: &'a mut KnownPieces, numbers: Numbers) -> Self {
        Self {
            known_pieces,
            numbers,
            text: None,
            text_bytes: 0,
            records: RecordBlock::default(),
            full_blocks: Vec::new(),
        }
    }

    /// Adds the chunk that `make_chunk` gives, if any, with the pieces that it hands over.
    pub(crate) fn add(
        &mut self,
        id: TraceId,
        key: u64,
        is_first: bool,
        make_chunk: impl FnOnce(KeepPiece) -> Option<Vec<u8>>,
    ) {
        let mut entry = Entry {
            id,
            key,
            is_first,
            chunk_bytes: 0,
            new_text_bytes: 0,
            pieces: Vec::new(),
        };
        let Some(chunk) = make_chunk(&mut |hash, piece| self.keep_piece(hash, piece, &mut entry))
        else {
            return;
        };

        if self.records.body.len() + chunk.len() > BLOCK_BYTES {
            self.close_records();
        }
        entry.chunk_bytes = chunk.len();
        self.records.push(entry, &chunk);
    }

    /// The blocks in the order of their numbers. The last is a record block.
    pub(crate) fn finish(mut self) -> Vec<Block> {
        self.close_text();
        self.close_records();
        self.full_blocks.sort_unstable_by_key(Block::number);
        self.full_blocks
    }

    fn keep_piece(&mut self, hash: SymbolHash, piece: &[u8], entry: &mut Entry) {
        if let Some(address) = self.known_pieces.0.get(&hash) {
            entry.pieces.push(*address);
            return;
        }

        if self.text_bytes + piece.len() > BLOCK_BYTES {
            self.close_text();
        }
        let block = self.text.get_or_insert_with(|| TextBlock {
            number: self.numbers.take(),
            pieces: Vec::new(),
        });
        let address = PieceAddress {
            block: block.number,
            index: block.pieces.len() as u32,
        };
        // Strings are cut between characters, so only a damaged chunk of format 1 has other bytes.
        let text = str::from_utf8(piece).map_or_else(|_| Arc::default(), Arc::from);
        block.pieces.push(text);
        self.text_bytes += piece.len();

        self.known_pieces.0.insert(hash, address);
        entry.pieces.push(address);
        entry.new_text_bytes += piece.len();
    }

    fn close_text(&mut self) {
        if let Some(block) = self.text.take() {
            self.full_blocks.push(Block::Text(Arc::new(block)));
        }
        self.text_bytes = 0;
    }

    fn close_records(&mut self) {
        let mut block = mem::take(&mut self.records);
        if !block.directory.entries.is_empty() {
            block.number = self.numbers.take();
            self.full_blocks.push(Block::Records(Arc::new(block)));
        }
    }
}

/// A rising series. Writers that share a store take numbers that are `step` apart, each its own.
#[derive(Clone, Copy)]
pub(crate) struct Numbers {
    pub(crate) next: u64,
    pub(crate) step: u64,
}

impl Numbers {
    pub(crate) fn consecutive(first: u64) -> Self {
        Self {
            next: first,
            step: 1,
        }
    }

    pub(crate) fn take(&mut self) -> u64 {
        let number = self.next;
        self.next += self.step;
        number
    }
}
