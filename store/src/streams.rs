//! Reads a trace that several writers have stored.
//!
//! A *stream* is a series of chunks under one key, from one writer. A chunk depends on earlier ones
//! of its stream alone, so writers need not know of each other. Two streams may hold the same
//! record, and the reader gives it once.

use std::collections::BTreeMap;

use backtrail_domain::{LogRecord, SpanId, Trace};
use foldhash::{HashMap, HashSet};

use crate::blocks::StoredChunk;
use crate::codec::Decoder;
use crate::error::Result;

/// Which of a trace's chunks were read.
#[derive(Clone, Debug, Default)]
pub struct Revision {
    /// For the key of each stream, the last block that was read.
    pub(crate) last_blocks: BTreeMap<u64, u64>,
    /// Chunks are only ever added, so of two readings the later has at least as many.
    pub(crate) chunks: u64,
}

#[derive(Default)]
pub(crate) struct Streams {
    decoders: HashMap<u64, Decoder>,
    revision: Revision,
    span_ids: HashSet<SpanId>,
    /// By their two times, which tell most of them apart.
    logs: HashMap<(u64, u64), Vec<SeenLog>>,
}

struct SeenLog {
    record: LogRecord,
    copies_by_stream: BTreeMap<u64, u32>,
}

impl Streams {
    /// Adds to `trace` those of a chunk's records that no earlier chunk had.
    pub(crate) fn decode(&mut self, chunk: &StoredChunk, trace: &mut Trace) -> Result<()> {
        let key = chunk.entry.key;
        let mut decoded = Trace::new(trace.id);
        let decoder = self.decoders.entry(key).or_default();
        decoder.decode(chunk.bytes, chunk.pieces, &mut decoded)?;
        self.revision.last_blocks.insert(key, chunk.block);
        self.revision.chunks += 1;

        for span in decoded.spans {
            if self.span_ids.insert(span.id) {
                trace.spans.push(span);
            }
        }
        for log in decoded.logs {
            if self.admit_log(key, &log) {
                trace.logs.push(log);
            }
        }
        Ok(())
    }

    /// The last block of a stream that was read, or 0.
    pub(crate) fn read_through(&self, key: u64) -> u64 {
        self.revision.last_blocks.get(&key).copied().unwrap_or(0)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = u64> {
        self.revision.last_blocks.keys().copied()
    }

    pub(crate) fn revision(&self) -> Revision {
        self.revision.clone()
    }

    pub(crate) fn weight_bytes(&self) -> usize {
        self.decoders.values().map(Decoder::weight_bytes).sum()
    }

    /// Equal log records within a stream are separate events, and in two streams a resend. So a
    /// trace has as many copies as the stream with the most.
    fn admit_log(&mut self, key: u64, log: &LogRecord) -> bool {
        let same_time = self.logs.entry((log.time_ns, log.observed_ns)).or_default();
        let Some(seen) = same_time.iter_mut().find(|seen| seen.record == *log) else {
            same_time.push(SeenLog {
                record: log.clone(),
                copies_by_stream: BTreeMap::from([(key, 1)]),
            });
            return true;
        };
        let given = seen.copies_by_stream.values().copied().max().unwrap_or(0);
        let copies = seen.copies_by_stream.entry(key).or_default();
        *copies += 1;
        *copies > given
    }
}
