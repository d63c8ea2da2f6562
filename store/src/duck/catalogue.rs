//! Answers what paging and searching ask.

use backtrail_domain::{Cursor, RunQuery, Summary, Trace, TraceId};
use duckdb::Connection;
use foldhash::HashMap;

use super::block_table::{self, BlockKind};
use super::shared::Shared;
use super::{listing, runs};
use crate::blocks::{Block, Directory};
use crate::catalogue::{Catalogue, Sieved};
use crate::contract::{ListedRun, Tail};
use crate::error::Result;
use crate::search::Needle;

impl Catalogue for Shared {
    fn list(
        &self,
        query: &RunQuery,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Vec<ListedRun>> {
        self.read(|connection| listing::list(connection, query, after, limit))
    }

    fn list_among(&self, query: &RunQuery, keys: &[u64]) -> Result<Vec<ListedRun>> {
        self.read(|connection| listing::list_among(connection, query, keys))
    }

    fn summaries_by_key(&self, keys: &[u64]) -> Result<Vec<Summary>> {
        self.read(|connection| runs::summaries(connection, keys))
    }

    fn records(&self, tails: &mut [&mut Tail]) -> Result<Vec<Trace>> {
        self.read(|connection| self.records.follow(connection, tails))
    }

    fn sieve(&self, needle: &Needle) -> Result<Sieved> {
        self.read(|connection| sieve(connection, needle))
    }

    fn for_each_block(
        &self,
        numbers: &[u64],
        visit: &mut dyn FnMut(Block) -> Result<()>,
    ) -> Result<()> {
        self.read(|connection| block_table::for_each(connection, numbers, visit))
    }

    fn for_each_directory_needing(
        &self,
        text_blocks: &[u64],
        visit: &mut dyn FnMut(Directory),
    ) -> Result<()> {
        let oldest = text_blocks.iter().copied().min().unwrap_or_default();
        self.read(|connection| {
            block_table::for_each_directory(connection, oldest, |_, directory| visit(directory))
        })
    }

    /// A trace has one key here.
    fn run_keys(&self, chunk_keys: &HashMap<u64, TraceId>) -> Result<HashMap<u64, u64>> {
        Ok(chunk_keys.keys().map(|&key| (key, key)).collect())
    }
}

fn sieve(connection: &Connection, needle: &Needle) -> Result<Sieved> {
    let kinds: &[BlockKind] = if needle.may_be_in_pieces() {
        &[BlockKind::Records, BlockKind::Text]
    } else {
        &[BlockKind::Records]
    };

    let mut sieved = Sieved::default();
    for &kind in kinds {
        block_table::for_each_filter(connection, kind, |number, filter| {
            if needle.may_be_behind(filter) {
                sieved.blocks.push(number);
            } else {
                sieved.ruled_out += 1;
            }
        })?;
    }
    sieved.blocks.sort_unstable();
    Ok(sieved)
}
