//! Upgrades a store of format 1, which kept a row or more for each chunk, with its pieces in it.
//!
//! Invariant: the old file stays whole until a finished new one takes its name, in one step. So a
//! kill or a full disk at any point costs only the work done so far.

use std::path::Path;
use std::time::{Duration, Instant};

use backtrail_domain::TraceId;
use duckdb::Connection;
use foldhash::HashSet;

use super::database::RESOURCES;
use super::placements::{self, Placement};
use super::sql::{execute, in_transaction, read_id, select};
use super::{block_table, file, format};
use crate::blocks::{KnownPieces, Numbers, Packer, StoredBlock};
use crate::codec::convert_format_1;
use crate::engine;
use crate::error::{OrFailed, Result, StoreError};

/// Old commits are read and written about this many rows at a time.
const ROWS_PER_BATCH: u64 = 2048;
/// Commits this close together may share blocks, which take the time of the last of them.
const MERGED_WITHIN_NS: u64 = 60_000_000_000;
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// Starts a row that holds a part of a chunk. The part's index and the number of parts follow, each
/// as a little-endian `u32`.
const PART_MAGIC: &[u8] = b"part";
const PART_HEADER_BYTES: usize = 12;

/// How far the upgrade of a store has got. It is first reported at 0, and last at 100.
#[derive(Clone, Copy)]
pub struct UpgradeProgress {
    pub percent: u64,
}

pub(super) fn from_format_1(path: &Path, report: &dyn Fn(UpgradeProgress)) -> Result<()> {
    let connection = engine::start(&RESOURCES)?;
    file::spill_beside(&connection, path)?;
    // Attached for writing, which keeps out a server of the version that wrote it.
    file::attach(&connection, path, "old")?;

    let copy = file::unfinished_copy(path);
    file::discard(&copy);
    let filled = fill(&connection, &copy, report);
    drop(connection);

    if let Err(error) = filled {
        file::discard(&copy);
        return Err(StoreError::NotUpgraded {
            path: path.to_owned(),
            cause: error.to_string(),
        });
    }
    file::replace_with(path, &copy)?;
    report(UpgradeProgress { percent: 100 });
    Ok(())
}

fn fill(connection: &Connection, copy: &Path, report: &dyn Fn(UpgradeProgress)) -> Result<()> {
    report(UpgradeProgress { percent: 0 });
    execute(connection, "CHECKPOINT old")?;
    file::attach(connection, copy, "store")?;
    execute(connection, "USE store")?;
    format::migrate(connection).or_failed()?;

    let batches = batches(connection)?;
    let mut converter = Converter::default();
    let mut reported_at = Instant::now();
    for (done, batch) in (1..).zip(&batches) {
        converter.convert(connection, batch)?;
        if reported_at.elapsed() >= REPORT_INTERVAL {
            let percent = (100 * done / batches.len() as u64).clamp(1, 99);
            report(UpgradeProgress { percent });
            reported_at = Instant::now();
        }
    }

    // Keys stay the same. The weight is a guess, until the run is next analysed.
    execute(
        connection,
        "INSERT INTO labels BY NAME FROM old.labels;
         INSERT INTO runs BY NAME SELECT *, 4000 * spans AS weight_bytes FROM old.runs;
         CHECKPOINT store",
    )
}

/// A stretch of old commits, by their versions.
struct Batch {
    first: u64,
    last: u64,
}

fn batches(connection: &Connection) -> Result<Vec<Batch>> {
    let sql = format!(
        "WITH commits AS (SELECT version, count(*) AS size FROM old.chunks GROUP BY version),
              numbered AS (
                  SELECT version, sum(size) OVER (ORDER BY version) // {ROWS_PER_BATCH} AS batch
                  FROM commits
              )
         SELECT min(version), max(version) FROM numbered GROUP BY batch ORDER BY batch"
    );
    select(connection, &sql, [], |row| {
        Ok(Batch {
            first: row.get(0)?,
            last: row.get(1)?,
        })
    })
}

#[derive(Default)]
struct Converter {
    known_pieces: KnownPieces,
    seen_keys: HashSet<u64>,
    next_number: u64,
}

struct OldChunk {
    id: TraceId,
    key: u64,
    version: u64,
    body: Vec<u8>,
}

impl Converter {
    fn convert(&mut self, connection: &Connection, batch: &Batch) -> Result<()> {
        let chunks = load_chunks(connection, batch)?;
        let are_close = |a: &OldChunk, b: &OldChunk| {
            a.version / MERGED_WITHIN_NS == b.version / MERGED_WITHIN_NS
        };

        let mut blocks = Vec::new();
        let mut placements = Vec::new();
        for group in chunks.chunk_by(are_close) {
            self.pack(group, &mut blocks, &mut placements)?;
        }
        in_transaction(connection, || {
            block_table::insert(connection, &blocks)?;
            placements::insert(connection, &placements).or_failed()
        })
    }

    fn pack(
        &mut self,
        chunks: &[OldChunk],
        blocks: &mut Vec<StoredBlock>,
        placements: &mut Vec<Placement>,
    ) -> Result<()> {
        // No chunk gets an earlier version than it had, so analysis misses none that it owed.
        let latest_version = chunks.last().map_or(0, |chunk| chunk.version);
        let mut packer = Packer::new(
            &mut self.known_pieces,
            Numbers::consecutive(self.next_number.max(latest_version)),
        );
        for chunk in chunks {
            let is_first = self.seen_keys.insert(chunk.key);
            // A damaged chunk becomes an empty one. It then spoils its own trace only, as before.
            packer.add(chunk.id, chunk.key, is_first, |keep_piece| {
                Some(convert_format_1(&chunk.body, keep_piece).unwrap_or_default())
            });
        }

        for block in packer.finish() {
            let entries = block.entries().iter();
            placements.extend(entries.map(|entry| Placement::new(block.number(), entry)));
            blocks.push(block.stored()?);
            self.next_number = block.number() + 1;
        }
        Ok(())
    }
}

/// Whole chunks, in the order in which they were written.
fn load_chunks(connection: &Connection, Batch { first, last }: &Batch) -> Result<Vec<OldChunk>> {
    let sql = format!(
        "SELECT id, key, version, body FROM old.chunks WHERE version BETWEEN '{first}' AND '{last}'"
    );
    let mut rows = select(connection, &sql, [], |row| {
        Ok(OldChunk {
            id: read_id(row, 0)?,
            key: row.get(1)?,
            version: row.get(2)?,
            body: row.get(3)?,
        })
    })?;
    rows.sort_by_key(|row| (row.version, row.key, part_index(&row.body)));

    let mut chunks: Vec<OldChunk> = Vec::new();
    for mut row in rows {
        if part_index(&row.body).is_some() {
            row.body.drain(..PART_HEADER_BYTES);
        }
        match chunks.last_mut() {
            Some(chunk) if (chunk.version, chunk.key) == (row.version, row.key) => {
                chunk.body.extend(row.body)
            }
            _ => chunks.push(row),
        }
    }
    Ok(chunks)
}

/// `None` for a row that holds a whole chunk.
fn part_index(row: &[u8]) -> Option<u32> {
    let numbers = row.get(..PART_HEADER_BYTES)?.strip_prefix(PART_MAGIC)?;
    Some(u32::from_le_bytes(*numbers.first_chunk()?))
}
