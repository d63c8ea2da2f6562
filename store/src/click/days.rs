//! Drops a day's partition of `blocks` once most of it is deleted, without reading what is deleted.
//!
//! What must stay is first written again as a later edition, which is in another partition: the
//! chunks of pinned and longer runs, and the pieces that they or later runs name.
//!
//! Invariant: like the rest of a sweep, this can be cut off anywhere and begun again. The deleted
//! record blocks go last, since only they lead to their pieces in earlier days.

use clickhouse::Row;
use foldhash::HashSet;
use serde::Deserialize;

use super::block_table::{self, FIRST_EDITION};
use super::client::Client;
use super::nodes::Held;
use super::retention::NOT_DELETED;
use super::shared::Shared;
use crate::blocks::{PieceAddress, blocks_of};
use crate::error::Result;

/// As in `schema.sql`.
pub(super) const DAY_NS: u64 = 86_400_000_000_000;
/// Keeps a request small, however many blocks a day has.
const BLOCKS_PER_QUERY: usize = 10_000;

/// Moves a retention's cutoff back to midnight in UTC, so that a day expires all at once. A
/// retention of less than a day is left as it is.
pub(super) fn in_whole_days(cutoff_ns: u64, now_ns: u64) -> u64 {
    if now_ns.saturating_sub(cutoff_ns) < DAY_NS {
        return cutoff_ns;
    }
    cutoff_ns - cutoff_ns % DAY_NS
}

pub(super) fn drop_deleted(shared: &Shared, sweep_lock: &Held) -> Result<()> {
    let today = shared.nodes.now_ns()? / DAY_NS;
    for day in mostly_deleted_days(&shared.client, today)? {
        // Read first: once the sweep has begun, no node can learn of these blocks' pieces.
        let deleted = deleted_blocks(&shared.client, day)?;
        let day_to_drop = DayToDrop {
            client: &shared.client,
            sweep_lock,
            edition: shared.nodes.begin_sweep()?,
            day,
            deleted,
        };
        day_to_drop.finish()?;
        shared.cache.clear();
    }
    Ok(())
}

/// Oldest first, so that what is kept of one day is seldom written again for the next.
fn mostly_deleted_days(client: &Client, today: u64) -> Result<Vec<u64>> {
    client.statement().select(&format!(
        "SELECT toUInt64(intDiv(block, {DAY_NS})) AS day FROM placements
         WHERE block < {} AND day IN (
             SELECT toUInt64(intDiv(number, {DAY_NS})) FROM blocks WHERE edition = {FIRST_EDITION}
         )
         GROUP BY day HAVING 2 * uniqIf(block, {NOT_DELETED}) <= uniq(block) ORDER BY day",
        today * DAY_NS
    ))
}

/// The day's record blocks that hold nothing but deleted streams.
fn deleted_blocks(client: &Client, day: u64) -> Result<HashSet<u64>> {
    let numbers: Vec<u64> = client.statement().select(&format!(
        "SELECT block FROM placements WHERE {} GROUP BY block HAVING countIf({NOT_DELETED}) = 0",
        is_of_day("block", day)
    ))?;
    Ok(numbers.into_iter().collect())
}

fn is_of_day(column: &str, day: u64) -> String {
    format!(
        "{column} >= {} AND {column} < {}",
        day * DAY_NS,
        (day + 1) * DAY_NS
    )
}

struct DayToDrop<'a> {
    client: &'a Client,
    sweep_lock: &'a Held<'a>,
    /// That of the blocks that it writes. Later commits number theirs above it.
    edition: u64,
    day: u64,
    deleted: HashSet<u64>,
}

/// What can be told of a block without reading it.
#[derive(Row, Deserialize)]
struct Links {
    number: u64,
    is_text: bool,
    text_blocks: Vec<u64>,
}

/// The blocks that dropping a day concerns.
#[derive(Default)]
struct Concerned {
    /// The day's record blocks that are not wholly deleted.
    living: Vec<u64>,
    /// The day's text blocks, and the earlier ones that its deleted blocks name.
    text: HashSet<u64>,
}

impl DayToDrop<'_> {
    fn finish(&self) -> Result<()> {
        let concerned = self.concerned_blocks()?;
        self.reissue_what_stays(&concerned)?;
        self.erase_replaced_text_of_earlier_days(&concerned)?;
        self.erase_replaced_editions()?;
        // However late this arrives, it takes only first editions, none of which is needed now.
        self.client.statement().drop_partition("blocks", self.day)
    }

    fn reissue_what_stays(&self, concerned: &Concerned) -> Result<()> {
        let used = self.used_pieces(&concerned.text)?;
        let mut kept = blocks_of(&used);
        kept.extend(&concerned.living);
        kept.sort_unstable();
        kept.dedup();
        block_table::reissue(self.client, self.sweep_lock, &kept, self.edition, |block| {
            block.without(|_| false, |piece| !used.contains(piece))
        })
    }

    fn erase_replaced_text_of_earlier_days(&self, concerned: &Concerned) -> Result<()> {
        let mut numbers = Vec::from_iter(concerned.text.iter().copied());
        numbers.retain(|number| number / DAY_NS < self.day);
        self.sweep_lock.check()?;
        block_table::erase_before(self.client, &numbers, self.edition)
    }

    /// Those that earlier sweeps made of this day's blocks, which are not in its partition.
    fn erase_replaced_editions(&self) -> Result<()> {
        let is_replaced = format!(
            "{} AND edition > {FIRST_EDITION} AND edition < {}",
            is_of_day("number", self.day),
            self.edition
        );
        self.sweep_lock.check()?;
        self.client.statement().erase("blocks", &is_replaced)
    }

    fn concerned_blocks(&self) -> Result<Concerned> {
        let mut concerned = Concerned::default();
        self.for_each_block(&is_of_day("number", self.day), |block| {
            if block.is_text {
                concerned.text.insert(block.number);
            } else if self.deleted.contains(&block.number) {
                concerned.text.extend(block.text_blocks);
            } else {
                concerned.living.push(block.number);
            }
        })?;
        Ok(concerned)
    }

    /// The pieces of these text blocks that a block which stays names.
    fn used_pieces(&self, text: &HashSet<u64>) -> Result<HashSet<PieceAddress>> {
        let mut users = Vec::new();
        let day_end = (self.day + 1) * DAY_NS;
        let names_old_text = format!("arrayExists(needed -> needed < {day_end}, text_blocks)");
        self.for_each_block(&names_old_text, |block| {
            let stays = !self.deleted.contains(&block.number);
            if stays && block.text_blocks.iter().any(|needed| text.contains(needed)) {
                users.push(block.number);
            }
        })?;

        let mut used = HashSet::default();
        for group in users.chunks(BLOCKS_PER_QUERY) {
            block_table::for_each_directory(self.client, group, |directory| {
                let named = directory.entries.iter().flat_map(|entry| &entry.pieces);
                used.extend(named.filter(|piece| text.contains(&piece.block)));
            })?;
        }
        Ok(used)
    }

    fn for_each_block(&self, condition: &str, mut visit: impl FnMut(Links)) -> Result<()> {
        let sql = format!("SELECT number, is_text, text_blocks FROM blocks WHERE {condition}");
        self.client.statement().for_each_row(&sql, |block| {
            visit(block);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retention_of_a_day_or_more_ends_at_midnight() {
        let noon = |day: u64| day * DAY_NS + DAY_NS / 2;
        assert_eq!(in_whole_days(noon(70), noon(100)), 70 * DAY_NS);
        assert_eq!(in_whole_days(noon(99), noon(100)), 99 * DAY_NS);
        assert_eq!(in_whole_days(noon(99) + 1, noon(100)), noon(99) + 1);
        assert_eq!(in_whole_days(u64::MAX, noon(100)), u64::MAX);
    }
}
