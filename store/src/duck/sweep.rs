//! Takes the chunks of deleted traces out of their blocks, with the pieces that no other trace needs.
//!
//! Nothing counts references. The sweep takes the pieces that the deleted chunks name, and spares
//! those that it finds in any other chunk's entry. It writes a few blocks at a time, so that
//! ingestion goes on.
//!
//! Invariant: it can be cut off anywhere and begun again. Pieces go before the chunks that name
//! them, and chunks before the placements that lead to them.

use foldhash::HashSet;

use super::block_table;
use super::shared::Shared;
use super::sql::{execute, in_transaction, key_in, select};
use crate::blocks::{Entry, PieceAddress, blocks_of};
use crate::error::Result;

/// The deleted traces' pieces are in memory at once.
const KEYS_PER_ROUND: usize = 20_000;
const KEYS_PER_WRITE: usize = 2000;
const BLOCKS_PER_WRITE: usize = 64;

type Pieces = HashSet<PieceAddress>;

/// The caller holds the lock on upkeep.
pub(super) fn sweep(shared: &Shared) -> Result<()> {
    let sql = "SELECT key FROM deleted WHERE NOT is_swept ORDER BY key";
    let keys: Vec<u64> = shared.read(|connection| select(connection, sql, [], |row| row.get(0)))?;
    for round in keys.chunks(KEYS_PER_ROUND) {
        sweep_keys(shared, round)?;
    }
    shared.records.cache.clear();
    Ok(())
}

fn sweep_keys(shared: &Shared, keys: &[u64]) -> Result<()> {
    let sql = format!(
        "SELECT DISTINCT block FROM placements WHERE {} ORDER BY block",
        key_in(keys)
    );
    let record_blocks: Vec<u64> =
        shared.read(|connection| select(connection, &sql, [], |row| row.get(0)))?;
    let deleted: HashSet<u64> = keys.iter().copied().collect();

    let unused = unused_pieces(shared, &record_blocks, &deleted)?;
    for numbers in [blocks_of(&unused), record_blocks] {
        for group in numbers.chunks(BLOCKS_PER_WRITE) {
            rewrite(shared, group, &deleted, &unused)?;
        }
    }
    for group in keys.chunks(KEYS_PER_WRITE) {
        let condition = key_in(group);
        let sql = format!(
            "DELETE FROM placements WHERE {condition};
             UPDATE deleted SET is_swept = true WHERE {condition}"
        );
        shared.write(|_, connection| in_transaction(connection, || execute(connection, &sql)))?;
    }
    Ok(())
}

/// The pieces that only deleted traces need. No chunk can come to need one of them afterwards.
fn unused_pieces(shared: &Shared, record_blocks: &[u64], deleted: &HashSet<u64>) -> Result<Pieces> {
    let mut pieces = Pieces::default();
    shared.read(|connection| {
        block_table::for_each(connection, record_blocks, |block| {
            let entries = block
                .entries()
                .iter()
                .filter(|entry| deleted.contains(&entry.key));
            pieces.extend(entries.flat_map(|entry| &entry.pieces));
            Ok(())
        })
    })?;
    let Some(oldest_block) = pieces.iter().map(|address| address.block).min() else {
        return Ok(pieces);
    };

    let version = shared.version();
    spare_those_in_use(shared, &mut pieces, deleted, oldest_block)?;

    // Until the writer has forgotten them it may use them again, so its latest blocks are looked
    // through once more.
    shared
        .lock_writer()
        .known_pieces
        .forget(|address| pieces.contains(address));
    spare_those_in_use(shared, &mut pieces, deleted, version)?;
    Ok(pieces)
}

fn spare_those_in_use(
    shared: &Shared,
    pieces: &mut Pieces,
    deleted: &HashSet<u64>,
    after: u64,
) -> Result<()> {
    shared.read(|connection| {
        block_table::for_each_directory(connection, after, |_, directory| {
            let others = directory
                .entries
                .iter()
                .filter(|entry| !deleted.contains(&entry.key));
            for address in others.flat_map(|entry| &entry.pieces) {
                pieces.remove(address);
            }
        })
    })
}

fn rewrite(
    shared: &Shared,
    numbers: &[u64],
    deleted: &HashSet<u64>,
    unused: &Pieces,
) -> Result<()> {
    let mut replacements = Vec::new();
    shared.read(|connection| {
        block_table::for_each(connection, numbers, |block| {
            let is_deleted = |entry: &Entry| deleted.contains(&entry.key);
            if let Some(rest) = block.without(is_deleted, |piece| unused.contains(piece)) {
                replacements.push(rest.stored()?);
            }
            Ok(())
        })
    })?;
    shared.write(|_, connection| block_table::replace(connection, numbers, &replacements))
}
