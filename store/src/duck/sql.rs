//! Small helpers for statements. Only numbers are ever written into SQL; text goes as parameters.

use backtrail_domain::TraceId;
use duckdb::{Connection, Params, Row};

use crate::Result;
use crate::error::OrFailed;

pub(super) fn rows<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
    read: impl FnMut(&Row) -> duckdb::Result<T>,
) -> Result<Vec<T>> {
    connection.prepare(sql).and_then(|mut statement| statement.query_map(parameters, read)?.collect()).or_failed()
}

pub(super) fn in_transaction<T>(connection: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    connection.execute_batch("BEGIN").or_failed()?;
    let value = work()?;
    connection.execute_batch("COMMIT").or_failed()?;
    Ok(value)
}

pub(super) fn number(id: TraceId) -> u128 {
    u128::from_be_bytes(id.to_bytes())
}

pub(super) fn trace_id(row: &Row, column: usize) -> duckdb::Result<TraceId> {
    let bytes = row.get::<_, u128>(column)?.to_be_bytes();
    TraceId::from_bytes(&bytes)
        .map_err(|error| duckdb::Error::FromSqlConversionFailure(column, duckdb::types::Type::Any, error.into()))
}

/// A condition on `id`. Quoted literals take the column's type, so the column is not cast.
pub(super) fn id_in(ids: impl IntoIterator<Item = TraceId>) -> String {
    let listed: Vec<_> = ids.into_iter().map(|id| format!("'{}'", number(id))).collect();
    if listed.is_empty() { "false".to_owned() } else { format!("id IN ({})", listed.join(",")) }
}

/// A condition on `key`, with the range that lets DuckDB skip row groups.
pub(super) fn key_in(keys: &[u64]) -> String {
    let Some((least, most)) = keys.iter().min().zip(keys.iter().max()) else { return "false".to_owned() };
    let listed: Vec<_> = keys.iter().map(|key| format!("'{key}'")).collect();
    format!("key BETWEEN '{least}' AND '{most}' AND key IN ({})", listed.join(","))
}
