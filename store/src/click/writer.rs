//! Turns waiting appends into one commit, which is three inserts: blocks, placements and marks.
//!
//! Before it encodes, it reads what other nodes have stored of the same traces, so that their spans
//! and messages are not stored again. That only saves space: readers drop whatever slips through.
//!
//! Invariant: only a stream whose encoder is in memory goes on. After a failure, which may have been
//! stored all the same, every trace gets a new stream.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::block_table::{self, FIRST_EDITION};
use super::nodes::{Committing, Epoch, SLOTS};
use super::placements::{self, Placements, StreamId};
use super::records::Unread;
use super::shared::Shared;
use super::stale::Mark;
use crate::blocks::{Block, KnownPieces, Numbers, Packer};
use crate::clock::now_ns;
use crate::codec::{Encoder, PreparedTrace};
use crate::commit_queue::Group;
use crate::error::{Result, StoreError};
use crate::open_traces::{Incoming, OpenTraces, group_by_trace};

/// Each insert makes a part that the server must merge. Under steady load commits are this far
/// apart, and so grow larger rather than more frequent.
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
/// After a quiet spell, this many commits need not wait.
const BURST: u32 = 50;

pub(super) struct Writer {
    open_traces: OpenTraces,
    known_pieces: KnownPieces,
    /// That in which the pieces became known.
    epoch: Epoch,
    /// No key or number that this node has given out is above it.
    last_number: u64,
    /// When the commits so far would have ended, had each taken [`COMMIT_INTERVAL`].
    paced_until: Instant,
}

impl Writer {
    pub(super) fn new() -> Self {
        Self {
            open_traces: OpenTraces::default(),
            known_pieces: KnownPieces::default(),
            epoch: Epoch::default(),
            last_number: 0,
            paced_until: Instant::now(),
        }
    }

    /// Returns how many new records each append had.
    pub(super) fn commit(&mut self, shared: &Shared, group: &mut Group) -> Result<Vec<usize>> {
        self.wait_for_turn();
        let appends = group.gather();

        let committing = shared.nodes.begin_commit()?;
        if committing.epoch != self.epoch {
            self.epoch = committing.epoch;
            self.known_pieces = KnownPieces::default();
        }
        let result = self.encode_and_insert(shared, &committing, &appends);
        if result.is_err() {
            self.open_traces = OpenTraces::default();
            self.known_pieces = KnownPieces::default();
        }
        self.open_traces.trim(&appends);
        result
    }

    fn wait_for_turn(&mut self) {
        let now = Instant::now();
        self.paced_until = self.paced_until.max(now) + COMMIT_INTERVAL;
        thread::sleep((self.paced_until - now).saturating_sub(COMMIT_INTERVAL * BURST));
    }

    fn encode_and_insert(
        &mut self,
        shared: &Shared,
        committing: &Committing,
        appends: &[&[PreparedTrace]],
    ) -> Result<Vec<usize>> {
        let by_trace = group_by_trace(appends);
        let ids: Vec<_> = by_trace.iter().map(|incoming| incoming.id).collect();
        let placements = placements::load(&shared.client, &ids)?;

        let mut numbers = self.numbers(committing, &placements);
        let first_key = numbers.next;
        self.open(&by_trace, &placements, &mut numbers);
        self.last_number = numbers.next;
        self.hear_of_other_streams(shared, &placements)?;

        let mut packer = Packer::new(&mut self.known_pieces, numbers);
        let new_records = self
            .open_traces
            .pack(&by_trace, appends.len(), &mut packer, first_key);
        let blocks = packer.finish();
        self.last_number = blocks.last().map_or(self.last_number, Block::number);

        block_table::insert(&shared.client, &blocks, FIRST_EDITION)?;
        // An earlier sweep may have erased pieces that the blocks name. A later one sees the blocks.
        committing.check()?;
        for block in &blocks {
            shared.cache.add(block.clone());
        }
        placements::insert(&shared.client, &blocks)?;
        // A sweep that did not wait may have taken the blocks for abandoned.
        committing.check()?;
        shared.insert_marks(&marks(shared, &blocks, &placements))?;
        if !blocks.is_empty() {
            shared.version.store(self.last_number, Ordering::SeqCst);
        }
        Ok(new_records)
    }

    /// They are above all that the commit can refer to, even if another node's clock is ahead.
    fn numbers(&self, committing: &Committing, placements: &Placements) -> Numbers {
        let streams = placements
            .values()
            .flat_map(|placed| placed.streams.values());
        let latest_block = streams.flatten().copied().max().unwrap_or(0);
        let floor = now_ns()
            .max(self.last_number)
            .max(latest_block)
            .max(committing.epoch.sweep);
        Numbers {
            next: (floor / SLOTS + 1) * SLOTS + committing.slot,
            step: SLOTS,
        }
    }

    /// Begins a stream for each trace that has none here, or whose stream has been deleted.
    fn open(&mut self, by_trace: &[Incoming], placements: &Placements, numbers: &mut Numbers) {
        for incoming in by_trace {
            let own_key = self.open_traces.key_of(incoming.id);
            let goes_on = own_key
                .zip(placements.get(&incoming.id))
                .is_some_and(|(key, placed)| placed.streams.contains_key(&key));
            if !goes_on {
                self.open_traces
                    .open(incoming.id, numbers.take(), Encoder::default());
            }
        }
    }

    fn hear_of_other_streams(&mut self, shared: &Shared, placements: &Placements) -> Result<()> {
        let unread = Unread::new(placements, |id, key| {
            if self.open_traces.key_of(id) == Some(key) {
                return u64::MAX;
            }
            self.open_traces.heard_through(id, key)
        });
        let heard = shared.for_each_chunk(&unread, |chunk| {
            self.known_pieces.learn(&chunk);
            self.open_traces.hear_of(&chunk)
        });
        match heard {
            // One damaged trace must not keep the others of the commit out.
            Err(StoreError::Damaged) => Ok(()),
            heard => heard,
        }
    }
}

fn marks(shared: &Shared, blocks: &[Block], earlier: &Placements) -> Vec<Mark> {
    let mut marks = Vec::new();
    let mut grown = HashSet::default();
    for block in blocks {
        for entry in block.entries() {
            marks.push(shared.written(StreamId::new(entry.id, entry.key), block.number()));
            grown.insert(entry.id);
        }
    }

    // A resend may follow a commit that stored its chunks and broke off before it marked them.
    for (id, placed) in earlier.iter().filter(|(id, _)| !grown.contains(id)) {
        for (key, block) in placed.revision().last_blocks {
            marks.push(shared.written(StreamId::new(*id, key), block));
        }
    }
    marks
}
