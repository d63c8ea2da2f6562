//! The `blocks` table.

use clickhouse::Row;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::client::{Client, Statement, any_of};
use super::nodes::Held;
use crate::blocks::{Block, Directory, Probe, blocks_of};
use crate::catalogue::Sieved;
use crate::error::Result;
use crate::search::Needle;

/// That of a block as a commit wrote it. A sweep's editions have its number.
pub(super) const FIRST_EDITION: u64 = 0;
/// Each further bit that is tested rules out about half of the blocks that are left.
const MAX_BITS_TESTED: usize = 24;
const BLOCKS_PER_INSERT: usize = 512;

#[derive(Row, Serialize)]
struct BlockRow {
    number: u64,
    edition: u64,
    is_text: bool,
    text_blocks: Vec<u64>,
    #[serde(with = "serde_bytes")]
    directory: Vec<u8>,
    #[serde(with = "serde_bytes")]
    filter: Vec<u8>,
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
}

#[derive(Row, Deserialize)]
struct Sections {
    number: u64,
    #[serde(with = "serde_bytes")]
    directory: Vec<u8>,
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
}

pub(super) fn insert(client: &Client, blocks: &[Block], edition: u64) -> Result<()> {
    let mut rows = Vec::with_capacity(blocks.len());
    for block in blocks {
        let stored = block.stored()?;
        rows.push(BlockRow {
            number: stored.number,
            edition,
            is_text: matches!(block, Block::Text(_)),
            text_blocks: blocks_of(block.entries().iter().flat_map(|entry| &entry.pieces)),
            directory: stored.directory,
            filter: stored.filter,
            body: stored.body,
        });
    }
    client.insert("blocks", &rows)
}

/// Inserts what `remains_of` leaves of each block as a later edition.
pub(super) fn reissue(
    client: &Client,
    sweep_lock: &Held,
    numbers: &[u64],
    edition: u64,
    remains_of: impl Fn(Block) -> Option<Block>,
) -> Result<()> {
    for group in numbers.chunks(BLOCKS_PER_INSERT) {
        let mut remains = Vec::new();
        for_each(client, group, |block| {
            remains.extend(remains_of(block));
            Ok(())
        })?;
        sweep_lock.check()?;
        insert(client, &remains, edition)?;
    }
    Ok(())
}

/// Visits one edition of each of the blocks that exist, in any order.
pub(super) fn for_each(
    client: &Client,
    numbers: &[u64],
    mut visit: impl FnMut(Block) -> Result<()>,
) -> Result<()> {
    if numbers.is_empty() {
        return Ok(());
    }
    let mut statement = client.statement();
    let sql = format!(
        "SELECT number, directory, body FROM blocks WHERE {}",
        statement.is_in("number", numbers)
    );
    let mut visited = HashSet::default();
    statement.for_each_row(&sql, |row: Sections| {
        if !visited.insert(row.number) {
            return Ok(());
        }
        visit(Block::parse(row.number, &row.directory, &row.body)?)
    })
}

/// Visits the directories of these record blocks, in any order and once for each edition.
pub(super) fn for_each_directory(
    client: &Client,
    numbers: &[u64],
    mut visit: impl FnMut(Directory),
) -> Result<()> {
    let mut statement = client.statement();
    let condition = statement.is_in("number", numbers);
    for_each_directory_where(&statement, &condition, |_, directory| visit(directory))
}

/// Visits the directories that name a piece in one of these text blocks, in any order.
pub(super) fn for_each_directory_needing(
    client: &Client,
    text_blocks: &[u64],
    visit: impl FnMut(u64, Directory),
) -> Result<()> {
    let Some(oldest) = text_blocks.iter().min() else {
        return Ok(());
    };
    let mut statement = client.statement();
    let is_wanted = statement.is_in("needed", text_blocks);
    let condition =
        format!("number > {oldest} AND arrayExists(needed -> {is_wanted}, text_blocks)");
    for_each_directory_where(&statement, &condition, visit)
}

fn for_each_directory_where(
    statement: &Statement,
    condition: &str,
    mut visit: impl FnMut(u64, Directory),
) -> Result<()> {
    // The empty text stands for the body, which is not read.
    let sql = format!("SELECT number, directory, '' FROM blocks WHERE {condition}");
    statement.for_each_row(&sql, |row: Sections| {
        visit(row.number, Directory::parse(row.number, &row.directory)?);
        Ok(())
    })
}

/// The server tests the filters, so that they need not cross the network.
pub(super) fn sieve(client: &Client, needle: &Needle) -> Result<Sieved> {
    let passes = any_of(&Vec::from_iter(needle.probes().map(passes_probe)));
    let sql = format!(
        "SELECT arraySort(groupUniqArrayIf(number, {passes})), count() FROM blocks
         WHERE NOT is_text OR {}",
        needle.may_be_in_pieces()
    );
    let (blocks, total): (Vec<u64>, u64) = client.statement().select_one(&sql)?;
    Ok(Sieved {
        ruled_out: total as usize - blocks.len(),
        blocks,
    })
}

/// [`Probe::may_be_in`] as SQL, for an even sample of the probe's bits.
fn passes_probe(probe: &Probe) -> String {
    let hashes = probe.hashes();
    let mut conditions = vec!["notEmpty(filter)".to_owned()];
    for hash in hashes
        .iter()
        .step_by(hashes.len().div_ceil(MAX_BITS_TESTED).max(1))
    {
        let position = format!("bitAnd(toInt64({}), length(filter) - 1) + 1", hash >> 3);
        let byte = format!("reinterpretAsUInt8(substring(filter, {position}, 1))");
        conditions.push(format!("bitTest({byte}, {})", hash & 7));
    }
    format!("({})", conditions.join(" AND "))
}

/// Record blocks below `before` that no placement leads to: those of commits that broke off.
pub(super) fn unplaced(client: &Client, before: u64) -> Result<Vec<u64>> {
    client.statement().select(&format!(
        "SELECT DISTINCT number FROM blocks WHERE NOT is_text AND number < {before}
         AND number NOT IN (SELECT block FROM placements)"
    ))
}

pub(super) fn erase_before(client: &Client, numbers: &[u64], edition: u64) -> Result<()> {
    if numbers.is_empty() {
        return Ok(());
    }
    let mut statement = client.statement();
    let condition = format!(
        "{} AND edition < {edition}",
        statement.is_in("number", numbers)
    );
    statement.erase("blocks", &condition)
}
