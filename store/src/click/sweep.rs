//! Erases deleted streams, with the pieces that no other stream needs.
//!
//! As in DuckDB's sweep, nothing counts references. The difference is that other nodes may know a
//! piece and be about to use it. So the sweep first has them forget what they know, and waits for
//! the commits under way. From then on they learn only of pieces that living streams name.
//!
//! Invariant: it can be cut off anywhere and begun again, by any node. Pieces go before the chunks
//! that name them, chunks before the placements that lead to them, and the marks last.

use backtrail_domain::TraceId;
use foldhash::HashSet;

use super::client::{Client, read_id};
use super::days::{self, DAY_NS};
use super::nodes::{Held, Lock};
use super::placements::{self, StreamId};
use super::shared::Shared;
use super::{block_table, outbox, retention};
use crate::blocks::{Entry, PieceAddress, blocks_of};
use crate::error::Result;

/// The deleted streams' pieces are in memory at once.
const STREAMS_PER_ROUND: usize = 100_000;
/// A mutation names them all, and ZooKeeper by default takes no text of over 1 MB.
const REPLICATED_STREAMS_PER_ROUND: usize = 10_000;

/// The placements of a node that was paused may still arrive, but hardly after a day.
const ABANDONED_AFTER_NS: u64 = DAY_NS;

type Pieces = HashSet<PieceAddress>;

pub(super) fn sweep(shared: &Shared) -> Result<()> {
    let held = shared.nodes.lock(Lock::Sweep)?;
    // A sweep copies blocks before it erases the originals, so one that cannot erase only adds to the
    // disk. This mutation erases nothing, and fails first if mutations are refused or stuck.
    shared.client.statement().erase("blocks", "false")?;
    days::drop_deleted(shared, &held)?;

    let streams_per_round = if shared.client.is_replicated() {
        REPLICATED_STREAMS_PER_ROUND
    } else {
        STREAMS_PER_ROUND
    };
    loop {
        let streams = placements::deleted(&shared.client, streams_per_round)?;
        if !streams.is_empty() {
            Round::begin(shared, &held, &streams)?.finish()?;
            shared.cache.clear();
        }
        if streams.len() < streams_per_round {
            return Ok(());
        }
    }
}

struct Round<'a> {
    client: &'a Client,
    held: &'a Held<'a>,
    /// That of the blocks that it writes.
    edition: u64,
    ids: HashSet<TraceId>,
    keys: HashSet<u64>,
    /// Blocks of commits that broke off, which no placement leads to.
    unplaced: HashSet<u64>,
}

impl<'a> Round<'a> {
    fn begin(shared: &'a Shared, held: &'a Held, streams: &[StreamId]) -> Result<Self> {
        // The node that marked them may have been killed before it did this.
        retention::unlist(shared, streams)?;

        let edition = shared.nodes.begin_sweep()?;
        let unplaced = block_table::unplaced(&shared.client, edition)?;
        Ok(Self {
            client: &shared.client,
            held,
            edition,
            ids: streams
                .iter()
                .map(|stream| read_id(stream.id))
                .collect::<Result<_>>()?,
            keys: streams.iter().map(|stream| stream.key).collect(),
            unplaced: unplaced.into_iter().collect(),
        })
    }

    fn finish(&self) -> Result<()> {
        let mut statement = self.client.statement();
        let ids = Vec::from_iter(self.ids.iter().copied());
        let by_id = statement.id_in(&ids);
        let by_key = statement.is_in("key", &Vec::from_iter(self.keys.iter().copied()));

        let mut record_blocks: Vec<u64> = statement.select(&format!(
            "SELECT DISTINCT block FROM placements WHERE {by_id} AND {by_key}"
        ))?;
        record_blocks.extend(&self.unplaced);
        record_blocks.sort_unstable();
        let unused = self.unused_pieces(&record_blocks)?;
        self.rewrite(&blocks_of(&unused), &unused)?;
        self.rewrite(&record_blocks, &unused)?;

        // Parts are rewritten one by one, so a run would come back if its tombstone went first.
        statement.erase("runs", &format!("{by_key} AND NOT is_gone"))?;
        statement.erase("runs", &by_key)?;
        statement.erase("progress", &format!("{by_key} AND mark % 2 = 0"))?;
        statement.drop_replaced_rows("labels")?;
        outbox::erase_delivered(self.client, &ids)?;
        statement.erase("placements", &format!("{by_id} AND {by_key}"))?;
        statement.erase("deleted", &by_key)
    }

    fn is_deleted(&self, block: u64, entry: &Entry) -> bool {
        if self.keys.contains(&entry.key) {
            return true;
        }
        // What such a block holds would otherwise outlive its run's deletion, and all retention.
        let is_abandoned = block < self.edition - ABANDONED_AFTER_NS;
        self.unplaced.contains(&block) && (is_abandoned || self.ids.contains(&entry.id))
    }

    fn unused_pieces(&self, record_blocks: &[u64]) -> Result<Pieces> {
        let mut pieces = Pieces::default();
        block_table::for_each(self.client, record_blocks, |block| {
            let deleted = block
                .entries()
                .iter()
                .filter(|entry| self.is_deleted(block.number(), entry));
            pieces.extend(deleted.flat_map(|entry| &entry.pieces));
            Ok(())
        })?;

        block_table::for_each_directory_needing(
            self.client,
            &blocks_of(&pieces),
            |number, directory| {
                let others = directory
                    .entries
                    .iter()
                    .filter(|entry| !self.is_deleted(number, entry));
                for address in others.flat_map(|entry| &entry.pieces) {
                    pieces.remove(address);
                }
            },
        )?;
        Ok(pieces)
    }

    fn rewrite(&self, numbers: &[u64], unused: &Pieces) -> Result<()> {
        block_table::reissue(self.client, self.held, numbers, self.edition, |block| {
            let is_deleted = |entry: &Entry| self.is_deleted(block.number(), entry);
            block.without(is_deleted, |piece| unused.contains(piece))
        })?;
        self.held.check()?;
        block_table::erase_before(self.client, numbers, self.edition)
    }
}
