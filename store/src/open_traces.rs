//! The encoders of recently written traces, which are likely to grow again.

use std::collections::VecDeque;

use backtrail_domain::TraceId;
use foldhash::HashMap;

use crate::blocks::{Packer, StoredChunk};
use crate::codec::{Encoder, PreparedTrace};
use crate::error::Result;

/// Past this much memory, the traces that were written longest ago are forgotten.
const MAX_OPEN_BYTES: usize = 160 << 20;
/// A trace whose root has come stays open, for stragglers, until this many more have ended.
const MAX_ENDED_TRACES: usize = 256;

#[derive(Default)]
pub(crate) struct OpenTraces {
    traces: HashMap<TraceId, OpenTrace>,
    /// Those of them whose root has come, oldest first.
    ended: VecDeque<TraceId>,
    /// The weight of their encoders.
    open_bytes: usize,
}

struct OpenTrace {
    key: u64,
    encoder: Encoder,
    /// The time of the latest commit that touched it.
    last_written: u64,
    /// For each other stream of the trace, the last block that the encoder has been told of.
    others_heard: HashMap<u64, u64>,
}

/// What the appends of one commit bring for one trace.
pub(crate) struct Incoming<'a> {
    pub(crate) id: TraceId,
    batches: Vec<&'a PreparedTrace>,
    /// For each batch, the index of the append that it came in.
    append_indices: Vec<usize>,
}

impl OpenTraces {
    pub(crate) fn key_of(&self, id: TraceId) -> Option<u64> {
        self.traces.get(&id).map(|trace| trace.key)
    }

    /// The encoder must have caught up with the chunks that are stored under `key`.
    pub(crate) fn open(&mut self, id: TraceId, key: u64, encoder: Encoder) {
        self.forget(id);
        self.open_bytes += encoder.weight_bytes();
        let trace = OpenTrace {
            key,
            encoder,
            last_written: 0,
            others_heard: HashMap::default(),
        };
        self.traces.insert(id, trace);
    }

    pub(crate) fn forget(&mut self, id: TraceId) {
        if let Some(trace) = self.traces.remove(&id) {
            self.open_bytes -= trace.encoder.weight_bytes();
        }
    }

    /// Encodes a commit's records, whose traces must be open. Keys from `first_key` on are new.
    ///
    /// Returns how many new records each append had.
    pub(crate) fn pack(
        &mut self,
        by_trace: &[Incoming],
        append_count: usize,
        packer: &mut Packer,
        first_key: u64,
    ) -> Vec<usize> {
        let mut new_records = vec![0; append_count];
        for incoming in by_trace {
            let trace = self
                .traces
                .get_mut(&incoming.id)
                .expect("it was just opened");
            trace.last_written = first_key;

            self.open_bytes -= trace.encoder.weight_bytes();
            let is_first = trace.key >= first_key;
            packer.add(incoming.id, trace.key, is_first, |keep_piece| {
                let encoded = trace.encoder.encode(&incoming.batches, keep_piece);
                for (append, count) in incoming.append_indices.iter().zip(encoded.new_records) {
                    new_records[*append] += count;
                }
                encoded.chunk
            });
            self.open_bytes += trace.encoder.weight_bytes();
        }
        new_records
    }

    /// The last block of another stream that [`Self::hear_of`] was given, or 0.
    pub(crate) fn heard_through(&self, id: TraceId, key: u64) -> u64 {
        let heard = self
            .traces
            .get(&id)
            .and_then(|trace| trace.others_heard.get(&key));
        heard.copied().unwrap_or(0)
    }

    /// Keeps an open trace from storing the spans that a chunk of another of its streams has.
    pub(crate) fn hear_of(&mut self, chunk: &StoredChunk) -> Result<()> {
        let Some(trace) = self.traces.get_mut(&chunk.entry.id) else {
            return Ok(());
        };
        trace.others_heard.insert(chunk.entry.key, chunk.block);
        self.open_bytes -= trace.encoder.weight_bytes();
        let skipped = trace.encoder.skip_spans_of(chunk.bytes);
        self.open_bytes += trace.encoder.weight_bytes();
        skipped
    }

    /// To be called after each commit, to keep memory bounded.
    pub(crate) fn trim(&mut self, appends: &[&[PreparedTrace]]) {
        self.forget_ended(appends);
        if self.open_bytes > MAX_OPEN_BYTES {
            self.forget_older_half();
        }
    }

    fn forget_ended(&mut self, appends: &[&[PreparedTrace]]) {
        // Before this commit's are added, since a large commit may end more than the limit.
        while self.ended.len() > MAX_ENDED_TRACES
            && let Some(id) = self.ended.pop_front()
        {
            self.forget(id);
        }
        let batches = appends.iter().copied().flatten();
        self.ended
            .extend(batches.filter(|batch| batch.has_root).map(|batch| batch.id));
    }

    fn forget_older_half(&mut self) {
        let traces = &mut self.traces;
        let mut versions: Vec<_> = traces.values().map(|trace| trace.last_written).collect();
        let (_, median, _) = versions.select_nth_unstable(traces.len() / 2);
        traces.retain(|_, trace| trace.last_written >= *median);
        self.open_bytes = traces
            .values()
            .map(|trace| trace.encoder.weight_bytes())
            .sum();
    }
}

/// In order of arrival, which keeps like traces together in their blocks.
pub(crate) fn group_by_trace<'a>(appends: &[&'a [PreparedTrace]]) -> Vec<Incoming<'a>> {
    let mut by_trace: Vec<Incoming> = Vec::new();
    let mut positions: HashMap<TraceId, usize> = HashMap::default();
    for (index, &append) in appends.iter().enumerate() {
        for batch in append {
            let position = *positions.entry(batch.id).or_insert(by_trace.len());
            if position == by_trace.len() {
                by_trace.push(Incoming {
                    id: batch.id,
                    batches: Vec::new(),
                    append_indices: Vec::new(),
                });
            }
            by_trace[position].batches.push(batch);
            by_trace[position].append_indices.push(index);
        }
    }
    by_trace
}
