//! Answers what paging and searching ask.

use backtrail_domain::{Cursor, RunQuery, Summary, Trace, TraceId};
use foldhash::HashMap;

use super::client::read_id;
use super::filter::RunFilter;
use super::shared::Shared;
use super::{block_table, placements, runs};
use crate::blocks::{Block, Directory};
use crate::catalogue::{Catalogue, Sieved};
use crate::contract::{ListedRun, Tail};
use crate::error::Result;
use crate::page::{after_cursor, sort_column, sort_order};
use crate::search::Needle;

impl Catalogue for Shared {
    fn list(
        &self,
        query: &RunQuery,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Vec<ListedRun>> {
        list_passing(RunFilter::new(&self.client, query)?, query, after, limit)
    }

    fn list_among(&self, query: &RunQuery, keys: &[u64]) -> Result<Vec<ListedRun>> {
        let mut filter = RunFilter::new(&self.client, query)?;
        filter.require_key_in(keys);
        list_passing(filter, query, query.after, keys.len())
    }

    fn summaries_by_key(&self, keys: &[u64]) -> Result<Vec<Summary>> {
        runs::summaries(&self.client, keys)
    }

    fn records(&self, tails: &mut [&mut Tail]) -> Result<Vec<Trace>> {
        self.follow(tails)
    }

    fn sieve(&self, needle: &Needle) -> Result<Sieved> {
        block_table::sieve(&self.client, needle)
    }

    fn for_each_block(
        &self,
        numbers: &[u64],
        visit: &mut dyn FnMut(Block) -> Result<()>,
    ) -> Result<()> {
        block_table::for_each(&self.client, numbers, visit)
    }

    fn for_each_directory_needing(
        &self,
        text_blocks: &[u64],
        visit: &mut dyn FnMut(Directory),
    ) -> Result<()> {
        block_table::for_each_directory_needing(&self.client, text_blocks, |_, directory| {
            visit(directory)
        })
    }

    fn run_keys(&self, chunk_keys: &HashMap<u64, TraceId>) -> Result<HashMap<u64, u64>> {
        let ids: Vec<_> = chunk_keys.values().copied().collect();
        let mut run_keys = HashMap::default();
        for placed in placements::load(&self.client, &ids)?.values() {
            let Some(run_key) = placed.run_key() else {
                continue;
            };
            let asked = placed
                .streams
                .keys()
                .filter(|key| chunk_keys.contains_key(key));
            run_keys.extend(asked.map(|&key| (key, run_key)));
        }
        Ok(run_keys)
    }
}

fn list_passing(
    mut filter: RunFilter,
    query: &RunQuery,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Vec<ListedRun>> {
    let column = sort_column(query.sort);
    let order = sort_order(query);

    if let Some(cursor) = after {
        filter.require(after_cursor(query, cursor));
    }

    let rows: Vec<(u64, u128, i64, u64, u64)> = filter.statement.select(&format!(
        "SELECT key, id, {column}, spans, weight_bytes FROM {}
         ORDER BY {order} LIMIT {limit}",
        filter.runs()
    ))?;
    let mut runs = Vec::with_capacity(rows.len());
    for (key, id, value, span_count, weight_bytes) in rows {
        runs.push(ListedRun {
            key,
            id: read_id(id)?,
            span_count,
            weight_bytes,
            cursor: Cursor {
                value,
                tiebreak: key.cast_signed(),
            },
        });
    }
    Ok(runs)
}
