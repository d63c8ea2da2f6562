//! Makes the database and its tables, or brings them up to date.
//!
//! Invariant: every statement can be repeated, since nodes may start together or be killed halfway.

use std::time::Duration;

use clickhouse::Row;
use serde::Serialize;

use super::address::ClickHouseAddress;
use super::client::Client;
use crate::error::{Result, StoreError};

/// A database's format is the number of these that it has been through. Released ones never change.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];

const FORMAT_TABLE: &str = "CREATE TABLE backtrail_format (version UInt32) ENGINE = MergeTree() ORDER BY version SETTINGS index_granularity = 8192";

/// A node that starts while the server hangs says so after this long.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// Without these, a server acknowledges an insert that a power cut can still lose.
const DURABLE: &str =
    "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1";

#[derive(Row, Serialize)]
struct FormatRow {
    version: u32,
}

pub(super) fn open(address: &ClickHouseAddress) -> Result<Client> {
    let client = Client::to_server(address)?;
    let database = &address.database;
    // A user who was given a database may lack the right to make one.
    let exists: u8 = client
        .probe(FIRST_ANSWER_TIMEOUT)
        .statement()
        .select_one(&format!("EXISTS DATABASE `{database}`"))?;
    if exists == 0 {
        client.statement().execute(&format!(
            "CREATE DATABASE IF NOT EXISTS `{database}`{}",
            on_cluster(address)
        ))?;
    }

    let client = client.into_database();
    let found = stored_format(&client, address)?;
    if found > MIGRATIONS.len() as u32 {
        return Err(StoreError::Newer {
            path: address.to_string().into(),
            found,
            known: MIGRATIONS.len() as u32,
        });
    }
    for (version, script) in (1..).zip(MIGRATIONS).skip(found as usize) {
        for statement in script.split(";\n") {
            client.statement().execute(&adapted(statement, address))?;
        }
        client.insert("backtrail_format", &[FormatRow { version }])?;
    }
    Ok(client)
}

fn stored_format(client: &Client, address: &ClickHouseAddress) -> Result<u32> {
    let tables: Vec<String> = client.statement().select("SHOW TABLES")?;
    if tables.is_empty() {
        client
            .statement()
            .execute(&adapted(FORMAT_TABLE, address))?;
    } else if !tables.iter().any(|name| name == "backtrail_format") {
        return Err(StoreError::Unsuitable {
            cause: format!("{address} has tables that are not Backtrail's"),
            hint: "end the address with the name of a new or empty database",
        });
    }
    client
        .statement()
        .select_one("SELECT max(version) FROM backtrail_format")
}

/// A statement as this server needs it. One that makes a table must end in its settings.
fn adapted(statement: &str, address: &ClickHouseAddress) -> String {
    let Some((_comment, definition)) = statement.split_once("CREATE TABLE ") else {
        return statement.to_owned();
    };
    let (table, rest) = definition
        .trim_end()
        .split_once(' ')
        .expect("a table has columns");
    let head = format!(
        "CREATE TABLE IF NOT EXISTS `{}`.{table}{}",
        address.database,
        on_cluster(address)
    );
    if address.cluster.is_none() {
        return format!("{head} {rest}, {DURABLE}");
    }

    let (columns, engine) = rest.split_once("ENGINE = ").expect("a table has an engine");
    let (engine, arguments) = engine.split_once('(').expect("an engine has brackets");
    // The path has no shard in it, so every server of the cluster holds all the rows.
    let replica = format!(
        "'/clickhouse/backtrail/{}/{table}', '{{replica}}'",
        address.database
    );
    let comma = if arguments.starts_with(')') { "" } else { ", " };
    // A replicated table would drop an insert that equals an earlier one, as pinning again does.
    format!(
        "{head} {columns}ENGINE = Replicated{engine}({replica}{comma}{arguments}, {DURABLE}, replicated_deduplication_window = 0"
    )
}

fn on_cluster(address: &ClickHouseAddress) -> String {
    match &address.cluster {
        Some(cluster) => format!(" ON CLUSTER `{cluster}`"),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clusters_tables_are_replicated() {
        let address = "http://db/traces?cluster=main".parse().unwrap();
        let statement = "-- Why.\nCREATE TABLE t (a UInt8) ENGINE = ReplacingMergeTree(a) ORDER BY a SETTINGS b = 1\n";

        assert_eq!(
            adapted(statement, &address),
            format!(
                "CREATE TABLE IF NOT EXISTS `traces`.t ON CLUSTER `main` (a UInt8) ENGINE = \
                 ReplicatedReplacingMergeTree('/clickhouse/backtrail/traces/t', '{{replica}}', a) \
                 ORDER BY a SETTINGS b = 1, {DURABLE}, replicated_deduplication_window = 0"
            )
        );
        assert!(adapted(FORMAT_TABLE, &address).contains(
            "ReplicatedMergeTree('/clickhouse/backtrail/traces/backtrail_format', '{replica}') "
        ));
    }
}
