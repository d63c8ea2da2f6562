//! Makes a trace's next chunk, leaving out the records and symbols that it has already.
//!
//! Invariant: an encoder's state is that of the chunks that it has loaded or made. If a chunk that
//! it made is not stored, the encoder must be dropped.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::Xxh3Default;

use super::chunk::{Chunk, NewSymbol, Record};
use super::clock::{Clock, Times};
use super::predictor::Predictor;
use super::prepare::PreparedTrace;
use super::symbol::{Symbol, SymbolHash, SymbolKind, SymbolNumber};
use crate::error::{Result, StoreError};

/// Is given the pieces that are new to a trace, in the order in which its chunk names them.
pub(crate) type KeepPiece<'a> = &'a mut dyn FnMut(SymbolHash, &[u8]);

/// What the writer knows about one trace.
#[derive(Default)]
pub(crate) struct Encoder {
    symbol_numbers: HashMap<ShortHash, SymbolNumber>,
    predictor: Predictor,
    clock: Clock,
    stored_spans: HashSet<[u8; 8]>,
    stored_logs: LogCounts,
}

pub(crate) struct Encoded {
    /// The chunk, serialised. `None` if no record was new.
    pub(crate) chunk: Option<Vec<u8>>,
    /// For each batch, how many of its records were new.
    pub(crate) new_records: Vec<usize>,
}

/// 96 bits of a [`SymbolHash`]. They tell one trace's symbols apart, in half the memory.
type ShortHash = [u32; 3];

#[inline]
fn shorten(hash: SymbolHash) -> ShortHash {
    [hash as u32, (hash >> 32) as u32, (hash >> 64) as u32]
}

/// How many copies there are of each log record, by its [`log_hash`].
type LogCounts = HashMap<u128, u32>;

impl Encoder {
    /// Makes one chunk of the new records in `batches`, which are all of this encoder's trace.
    pub(crate) fn encode(&mut self, batches: &[&PreparedTrace], keep_piece: KeepPiece) -> Encoded {
        let mut chunk = Chunk::default();
        let mut new_records = Vec::with_capacity(batches.len());
        for batch in batches {
            let records_before = chunk.records.len();
            self.add_new_records(batch, &mut chunk, keep_piece);
            new_records.push(chunk.records.len() - records_before);
        }

        let chunk = if chunk.records.is_empty() {
            None
        } else {
            Some(chunk.serialise())
        };
        Encoded { chunk, new_records }
    }

    /// Catches up with a chunk that is stored already. Chunks must come in order.
    pub(crate) fn load(&mut self, chunk: &[u8], pieces: &[Arc<str>]) -> Result<()> {
        let chunk = Chunk::parse(chunk).ok_or(StoreError::Damaged)?;
        for symbol in chunk.new_symbols(pieces).ok_or(StoreError::Damaged)? {
            let symbol = match symbol {
                NewSymbol::Token(bytes) => Symbol::token(bytes),
                NewSymbol::Piece(text) => Symbol::piece(text.as_bytes()),
            };
            let number = self.symbol_numbers.len() as SymbolNumber;
            self.symbol_numbers.insert(shorten(symbol.hash()), number);
        }

        let mut sequence = chunk.sequence.into_iter();
        let mut symbols = Vec::new();
        for (record, deltas) in chunk.records.into_iter().zip(chunk.times) {
            self.predictor
                .decode(record.symbol_count, &mut sequence, &mut symbols)
                .ok_or(StoreError::Damaged)?;
            let times = self.clock.decode(deltas);
            if let Some(span_id) = record.span_id {
                self.stored_spans.insert(span_id);
            } else {
                let hash = log_hash(times, &symbols);
                *self.stored_logs.entry(hash).or_default() += 1;
            }
        }
        Ok(())
    }

    /// Takes the spans of a chunk from another stream of the trace as stored already.
    pub(crate) fn skip_spans_of(&mut self, chunk: &[u8]) -> Result<()> {
        let chunk = Chunk::parse(chunk).ok_or(StoreError::Damaged)?;
        self.stored_spans
            .extend(chunk.records.iter().filter_map(|record| record.span_id));
        Ok(())
    }

    /// Roughly the memory that it takes.
    pub(crate) fn weight_bytes(&self) -> usize {
        const FIXED_BYTES: usize = 256;
        const BYTES_PER_ENTRY: usize = 17;
        const BYTES_PER_LOG: usize = 40;

        let entries = self.symbol_numbers.capacity()
            + self.predictor.capacity()
            + self.stored_spans.capacity();
        FIXED_BYTES + BYTES_PER_ENTRY * entries + BYTES_PER_LOG * self.stored_logs.capacity()
    }

    fn add_new_records(&mut self, batch: &PreparedTrace, chunk: &mut Chunk, keep_piece: KeepPiece) {
        let mut symbols = Vec::new();
        let mut batch_logs = LogCounts::default();
        for record in &batch.records {
            if let Some(span_id) = record.span_id
                && !self.stored_spans.insert(span_id)
            {
                continue;
            }

            symbols.clear();
            batch.for_each_symbol(record, |hash, symbol| {
                symbols.push(self.intern(hash, symbol, chunk, keep_piece));
            });

            let is_log = record.span_id.is_none();
            if is_log && !self.admit_log(log_hash(record.times, &symbols), &mut batch_logs) {
                continue;
            }

            self.predictor.encode(&symbols, &mut chunk.sequence);
            chunk.times.push(self.clock.encode(record.times));
            chunk.records.push(Record {
                span_id: record.span_id,
                symbol_count: symbols.len() as u32,
            });
        }
    }

    /// The symbol's number. A symbol that is new to the trace is added to `chunk`.
    #[inline]
    fn intern(
        &mut self,
        hash: SymbolHash,
        symbol: Symbol,
        chunk: &mut Chunk,
        keep_piece: KeepPiece,
    ) -> SymbolNumber {
        let next_number = self.symbol_numbers.len() as SymbolNumber;
        *self.symbol_numbers.entry(shorten(hash)).or_insert_with(|| {
            chunk.push_symbol(symbol);
            if matches!(symbol.kind, SymbolKind::Piece) {
                keep_piece(hash, symbol.bytes);
            }
            next_number
        })
    }

    /// Counts a log record, and says whether to store it.
    ///
    /// Log records have no ids. Equal ones within a batch are separate events, while equal ones in
    /// two batches are a resend. So a copy is new only once its batch has more than are stored.
    fn admit_log(&mut self, hash: u128, batch_logs: &mut LogCounts) -> bool {
        let batch_copies = batch_logs.entry(hash).or_default();
        *batch_copies += 1;

        let stored_copies = self.stored_logs.entry(hash).or_default();
        if *batch_copies <= *stored_copies {
            return false;
        }
        *stored_copies += 1;
        true
    }
}

/// Identifies a log record within its trace. It is never stored.
fn log_hash(times: Times, symbols: &[SymbolNumber]) -> u128 {
    let mut hasher = Xxh3Default::new();
    times.hash(&mut hasher);
    symbols.hash(&mut hasher);
    hasher.digest128()
}
