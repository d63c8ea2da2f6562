//! One trace as the store holds it, for sending to another process.
//!
//! OTLP writes the history out in full for every model call, so a long run takes gigabytes. In this
//! form it takes about the size of its distinct text.
//!
//! Invariant: a command may be of another version than its server, so this form is as fixed as the
//! chunks are.

use std::sync::Arc;

use backtrail_domain::{Trace, TraceId};
use serde::{Deserialize, Serialize};

use crate::codec::{Decoder, Encoder, KnownCuts, PreparedTrace};
use crate::error::{OrFailed, Result, StoreError};

/// A packed trace is a series of these.
#[derive(Serialize, Deserialize)]
struct PackedChunk<'a> {
    #[serde(serialize_with = "crate::codec::serialize_as_bytes")]
    bytes: &'a [u8],
    pieces: Vec<Arc<str>>,
}

pub(crate) fn push_chunk(packed: &mut Vec<u8>, bytes: &[u8], pieces: &[Arc<str>]) -> Result<()> {
    let pieces = pieces.to_vec();
    postcard::to_io(&PackedChunk { bytes, pieces }, packed).or_failed()?;
    Ok(())
}

/// For a trace that is not stored as one series of chunks.
pub(crate) fn pack(trace: &Trace) -> Result<Vec<u8>> {
    let prepared = PreparedTrace::new(trace, &KnownCuts::default());
    let mut pieces = Vec::new();
    let encoded = Encoder::default().encode(&[&prepared], &mut |_, piece| {
        pieces.push(Arc::from(String::from_utf8_lossy(piece)));
    });

    let mut packed = Vec::new();
    if let Some(chunk) = encoded.chunk {
        push_chunk(&mut packed, &chunk, &pieces)?;
    }
    Ok(packed)
}

/// Reads what [`Read::packed`](crate::Read::packed) gave.
pub fn unpack(id: TraceId, mut packed: &[u8]) -> Result<Trace> {
    let mut trace = Trace::new(id);
    let mut decoder = Decoder::default();
    while !packed.is_empty() {
        let (chunk, rest): (PackedChunk, _) =
            postcard::take_from_bytes(packed).map_err(|_| StoreError::Damaged)?;
        decoder.decode(chunk.bytes, &chunk.pieces, &mut trace)?;
        packed = rest;
    }
    Ok(trace)
}
