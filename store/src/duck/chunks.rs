//! Reads what was sent.

use backtrail_domain::{Trace, TraceId};
use duckdb::Connection;
use foldhash::HashMap;

use super::sql::{id_in, key_in, rows, trace_id};
use crate::codec::decompress;
use crate::error::OrFailed;
use crate::{Change, Result, Tail};

pub(super) struct StoredChunk {
    pub(super) key: u64,
    pub(super) version: u64,
    pub(super) body: Vec<u8>,
}

pub(super) fn keys_of(connection: &Connection, ids: Vec<TraceId>) -> Result<HashMap<TraceId, u64>> {
    if ids.is_empty() {
        return Ok(HashMap::default());
    }
    let found = rows(connection, &format!("SELECT id, key FROM traces WHERE {}", id_in(ids)), [], |row| {
        Ok((trace_id(row, 0)?, row.get(1)?))
    })?;
    Ok(found.into_iter().collect())
}

/// The chunks newer than version `after`, by key and then in order.
pub(super) fn of_keys(connection: &Connection, keys: &[u64], after: u64) -> Result<Vec<StoredChunk>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!("SELECT key, version, body FROM chunks WHERE version > '{after}' AND {}", key_in(keys));
    let mut found = rows(connection, &sql, [], |row| {
        Ok(StoredChunk { key: row.get(0)?, version: row.get(1)?, body: row.get(2)? })
    })?;
    found.sort_unstable_by_key(|chunk| (chunk.key, chunk.version));
    Ok(found)
}

/// Lends the chunks of these keys in any order, without copying them.
pub(super) fn visit(
    connection: &Connection,
    keys: &[u64],
    mut each: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut statement =
        connection.prepare(&format!("SELECT key, body FROM chunks WHERE {}", key_in(keys))).or_failed()?;
    let mut found = statement.query([]).or_failed()?;
    while let Some(row) = found.next().or_failed()? {
        each(row.get(0).or_failed()?, row.get_ref(1).or_failed()?.as_blob().or_failed()?)?;
    }
    Ok(())
}

pub(super) fn changes(connection: &Connection, since: u64) -> Result<Vec<Change>> {
    let sql = format!("SELECT id, min(version), max(version) FROM chunks WHERE version > '{since}' GROUP BY id");
    rows(connection, &sql, [], |row| Ok(Change { trace_id: trace_id(row, 0)?, first: row.get(1)?, last: row.get(2)? }))
}

/// Every tail has its key already, or else its trace is unknown.
pub(super) fn follow(connection: &Connection, tails: &mut [&mut Tail]) -> Result<Vec<Trace>> {
    let places: HashMap<_, _> = tails.iter().enumerate().filter_map(|(at, tail)| Some((tail.key?, at))).collect();
    let mut traces: Vec<_> = tails.iter().map(|tail| Trace::new(tail.id)).collect();
    // No chunk is older than its trace's key.
    let after = tails.iter().filter_map(|tail| Some(tail.version.max(tail.key? - 1))).min().unwrap_or(0);
    for chunk in of_keys(connection, &Vec::from_iter(places.keys().copied()), after)? {
        let at = places[&chunk.key];
        if chunk.version > tails[at].version {
            tails[at].decoder.decode(&decompress(&chunk.body)?, &mut traces[at])?;
            tails[at].version = chunk.version;
        }
    }
    Ok(traces)
}
