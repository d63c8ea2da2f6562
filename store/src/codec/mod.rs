//! The stored form of a trace: a series of chunks, one for each commit that touched it.
//!
//! A record is its ids and times, and a sequence of symbols: pieces of long strings, attribute
//! heads and so on. Each distinct symbol is stored once in a trace. A stretch of symbols that
//! follow one another as they did before is stored as its length. So a history that every model
//! call repeats costs a few bytes a call, whether it is one JSON string or many attributes.
//!
//! Invariant: users' stores hold this format. Changing it, unlike changing where `split` cuts,
//! needs a new format version and a migration.

mod decode;
mod encode;
mod prepare;
mod split;
mod tokens;

use std::cell::RefCell;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::Encoder;
pub(crate) use self::prepare::Prepared;
pub(crate) use self::split::CUTS_BESIDE;
use crate::error::OrFailed;
use crate::{Result, StoreError};

#[derive(Default, Serialize, Deserialize)]
struct Chunk<'a> {
    /// The new symbols, end to end.
    bytes: &'a [u8],
    /// For each, twice its length, plus one for a piece of text.
    lengths: Vec<u64>,
    records: Vec<Record>,
    /// For each record in turn: a symbol's number, how many predicted ones follow it, and so on.
    sequence: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    /// `None` for a log record.
    span_id: Option<[u8; 8]>,
    /// A span's start and end, or a log record's two times, each less the time before it.
    times: [i64; 2],
    symbols: u32,
}

/// Which symbol last followed each pair of symbols.
#[derive(Default)]
struct Predictor(HashMap<[u32; 2], u32>);

const START: [u32; 2] = [u32::MAX; 2];

impl Predictor {
    fn encode(&mut self, symbols: &[u32], sequence: &mut Vec<u32>) {
        let mut context = START;
        for (at, &symbol) in symbols.iter().enumerate() {
            let predicted = self.0.insert(context, symbol) == Some(symbol);
            match sequence.last_mut().filter(|_| predicted && at > 0) {
                Some(run) => *run += 1,
                None => sequence.extend([symbol, 0]),
            }
            context = [context[1], symbol];
        }
    }

    fn decode(&mut self, count: u32, sequence: &mut impl Iterator<Item = u32>, symbols: &mut Vec<u32>) -> Option<()> {
        let mut context = START;
        symbols.clear();
        while symbols.len() < count as usize {
            let (mut symbol, run) = (sequence.next()?, sequence.next().filter(|run| *run < count)?);
            self.0.insert(context, symbol);
            for left in (0..=run).rev() {
                symbols.push(symbol);
                context = [context[1], symbol];
                if left > 0 {
                    symbol = *self.0.get(&context)?;
                }
            }
        }
        Some(())
    }
}

fn symbol_hash(bytes: &[u8], is_piece: bool) -> u128 {
    xxhash_rust::xxh3::xxh3_128(bytes) ^ u128::from(is_piece)
}

pub(crate) fn compress(plain: &[u8]) -> Result<Vec<u8>> {
    thread_local!(static CONTEXT: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default());
    CONTEXT
        .with_borrow_mut(|context| context.set_compression_level(1).and_then(|()| context.compress(plain)))
        .or_failed()
}

pub(crate) fn decompress(stored: &[u8]) -> Result<Vec<u8>> {
    thread_local!(static CONTEXT: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());
    let size = zstd::zstd_safe::get_frame_content_size(stored)
        .ok()
        .flatten()
        .and_then(|size| u32::try_from(size).ok())
        .ok_or(StoreError::Damaged)?;
    CONTEXT.with_borrow_mut(|context| context.decompress(stored, size as usize)).map_err(|_| StoreError::Damaged)
}

/// Reads a decompressed chunk, and gives its new symbols with whether each is a piece of text.
fn open(plain: &[u8]) -> Option<(Chunk<'_>, Vec<(&[u8], bool)>)> {
    let chunk: Chunk = postcard::from_bytes(plain).ok()?;
    let mut rest = chunk.bytes;
    let symbols = chunk
        .lengths
        .iter()
        .map(|length| Some((rest.split_off(..usize::try_from(length / 2).ok()?)?, length % 2 == 1)))
        .collect::<Option<_>>()?;
    Some((chunk, symbols))
}

/// Turns differences back into times.
fn times_after(last_ns: &mut u64, differences: [i64; 2]) -> [u64; 2] {
    differences.map(|difference| {
        *last_ns = last_ns.wrapping_add_signed(difference);
        *last_ns
    })
}
