//! What paging and searching ask of a back end, so that both are written once.

use backtrail_domain::{Cursor, RunQuery, Summary, Trace, TraceId};
use foldhash::HashMap;

use crate::blocks::{Block, Directory};
use crate::contract::{ListedRun, Tail};
use crate::error::Result;
use crate::search::Needle;

pub(crate) trait Catalogue {
    /// Up to `limit` runs that pass the query's column filters and come after the cursor. Runs with
    /// equal values are ordered by key.
    fn list(&self, query: &RunQuery, after: Option<Cursor>, limit: usize)
    -> Result<Vec<ListedRun>>;

    /// The same for all the runs with these keys that come after the query's cursor.
    fn list_among(&self, query: &RunQuery, keys: &[u64]) -> Result<Vec<ListedRun>>;

    /// In any order.
    fn summaries_by_key(&self, keys: &[u64]) -> Result<Vec<Summary>>;

    /// See [`Read::follow`](crate::Read::follow).
    fn records(&self, tails: &mut [&mut Tail]) -> Result<Vec<Trace>>;

    fn sieve(&self, needle: &Needle) -> Result<Sieved>;

    /// Visits those of the blocks that exist, in any order.
    fn for_each_block(
        &self,
        numbers: &[u64],
        visit: &mut dyn FnMut(Block) -> Result<()>,
    ) -> Result<()>;

    /// Visits at least the directories that name a piece in one of these text blocks.
    fn for_each_directory_needing(
        &self,
        text_blocks: &[u64],
        visit: &mut dyn FnMut(Directory),
    ) -> Result<()>;

    /// For the keys that chunks are stored under, the keys that their runs are listed under. Those
    /// of deleted traces may be left out.
    fn run_keys(&self, chunk_keys: &HashMap<u64, TraceId>) -> Result<HashMap<u64, u64>>;
}

/// The blocks that their filters do not rule out.
#[derive(Default)]
pub(crate) struct Sieved {
    /// In rising order.
    pub(crate) blocks: Vec<u64>,
    pub(crate) ruled_out: usize,
}
