//! The `blocks` table, and the blocks that were used lately.

use duckdb::{Connection, ToSql};

use super::parts::{self, for_each_joined};
use super::sql::{self, MAX_ROWS_PER_INSERT, execute, highest, in_transaction, is_in};
use crate::blocks::{Block, Directory, StoredBlock};
use crate::error::Result;

const MAX_NUMBERS_PER_STATEMENT: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BlockKind {
    Records,
    Text,
}

/// Stores all the blocks or none.
pub(super) fn commit(connection: &Connection, blocks: &[StoredBlock]) -> Result<()> {
    // One statement is atomic by itself, which saves `BEGIN` and `COMMIT` in the usual case.
    let row_count: usize = blocks.iter().map(|block| parts_of(block).count()).sum();
    if row_count <= MAX_ROWS_PER_INSERT {
        return insert(connection, blocks);
    }
    in_transaction(connection, || insert(connection, blocks))
}

/// Removes the blocks with these numbers and stores `replacements`, all at once.
pub(super) fn replace(
    connection: &Connection,
    numbers: &[u64],
    replacements: &[StoredBlock],
) -> Result<()> {
    let delete = format!("DELETE FROM blocks WHERE {}", is_in("number", numbers));
    in_transaction(connection, || {
        execute(connection, &delete)?;
        insert(connection, replacements)
    })
}

pub(super) fn insert(connection: &Connection, blocks: &[StoredBlock]) -> Result<()> {
    let mut parts = Vec::new();
    for block in blocks {
        let is_text = block.directory.is_empty();
        parts.extend(parts_of(block).map(|part| (block.number, is_text, part)));
    }

    let mut rows: Vec<[&dyn ToSql; 7]> = Vec::with_capacity(parts.len());
    for (number, is_text, part) in &parts {
        let [directory, filter, body] = &part.values;
        rows.push([
            number,
            &part.index,
            &part.count,
            is_text,
            directory,
            filter,
            body,
        ]);
    }
    sql::insert(connection, "blocks", &rows)
}

fn parts_of(block: &StoredBlock) -> impl Iterator<Item = parts::Part<'_, 3>> {
    parts::split([&block.directory, &block.filter, &block.body])
}

pub(super) fn latest_number(connection: &Connection) -> Result<u64> {
    highest(connection, "blocks", "number")
}

/// Visits those of the blocks that exist, in any order.
pub(super) fn for_each(
    connection: &Connection,
    numbers: &[u64],
    mut visit: impl FnMut(Block) -> Result<()>,
) -> Result<()> {
    for group in numbers.chunks(MAX_NUMBERS_PER_STATEMENT) {
        let sql = format!(
            "SELECT number, part, parts, directory, body FROM blocks WHERE {}",
            is_in("number", group)
        );
        for_each_joined(connection, &sql, |number, [directory, body]| {
            visit(Block::parse(number, directory, body)?)
        })?;
    }
    Ok(())
}

/// Visits the directories of the record blocks with a higher number than `after`, in any order.
pub(super) fn for_each_directory(
    connection: &Connection,
    after: u64,
    mut visit: impl FnMut(u64, Directory),
) -> Result<()> {
    let sql = format!(
        "SELECT number, part, parts, directory FROM blocks WHERE number > '{after}' AND NOT is_text"
    );
    for_each_joined(connection, &sql, |number, [directory]| {
        visit(number, Directory::parse(number, directory)?);
        Ok(())
    })
}

pub(super) fn for_each_filter(
    connection: &Connection,
    kind: BlockKind,
    mut visit: impl FnMut(u64, &[u8]),
) -> Result<()> {
    let is_text = kind == BlockKind::Text;
    let sql = format!("SELECT number, part, parts, filter FROM blocks WHERE is_text = {is_text}");
    for_each_joined(connection, &sql, |number, [filter]| {
        visit(number, filter);
        Ok(())
    })
}
