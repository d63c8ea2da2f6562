//! The `entries` table.

use std::collections::BTreeMap;

use duckdb::Connection;

use super::sql::{in_transaction, select};
use crate::contract::Shelf;
use crate::error::{OrFailed, Result};

pub(super) fn load(connection: &Connection, shelf: Shelf) -> Result<BTreeMap<String, String>> {
    let sql = "SELECT name, value FROM entries WHERE shelf = ?";
    let entries: Vec<(String, String)> =
        select(connection, sql, [shelf.as_ref()], |row| row.try_into())?;
    Ok(entries.into_iter().collect())
}

pub(super) fn set(
    connection: &Connection,
    shelf: Shelf,
    name: &str,
    value: Option<&str>,
) -> Result<()> {
    in_transaction(connection, || {
        let delete = "DELETE FROM entries WHERE shelf = ? AND name = ?";
        connection
            .execute(delete, [shelf.as_ref(), name])
            .or_failed()?;
        if let Some(value) = value {
            let insert = "INSERT INTO entries VALUES (?, ?, ?)";
            connection
                .execute(insert, [shelf.as_ref(), name, value])
                .or_failed()?;
        }
        Ok(())
    })
}
