//! The `labels` table: notes and pins, and the shelves' entries.

use std::collections::BTreeMap;

use backtrail_domain::TraceId;
use clickhouse::Row;
use serde::Serialize;

use super::client::{Client, stored_id};
use crate::contract::Shelf;
use crate::error::Result;
use crate::note_label::{RUN_NAME, STEP_PREFIX};

/// The ids of the pinned traces.
pub(super) const PINNED: &str =
    "SELECT id FROM labels FINAL WHERE kind = 'pin' AND value IS NOT NULL";

/// What a set of labels belongs to.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    Notes(TraceId),
    Pin(TraceId),
    Shelf(Shelf),
}

impl Owner {
    /// These names are stored.
    fn kind(&self) -> &str {
        match self {
            Self::Notes(_) => "note",
            Self::Pin(_) => "pin",
            Self::Shelf(shelf) => shelf.as_ref(),
        }
    }

    fn id(self) -> u128 {
        match self {
            Self::Notes(id) | Self::Pin(id) => stored_id(id),
            Self::Shelf(_) => 0,
        }
    }
}

#[derive(Row, Serialize)]
struct LabelRow {
    kind: String,
    id: u128,
    name: String,
    value: Option<String>,
}

/// By name.
pub(super) fn load(client: &Client, owner: Owner) -> Result<BTreeMap<String, String>> {
    let labels: Vec<(String, String)> = client.statement().select(&format!(
        "SELECT name, assumeNotNull(value) FROM labels FINAL
         WHERE kind = '{}' AND id = toUInt128('{}') AND value IS NOT NULL",
        owner.kind(),
        owner.id()
    ))?;
    Ok(labels.into_iter().collect())
}

/// Replaces a label. `None` removes it.
pub(super) fn set(client: &Client, owner: Owner, name: &str, value: Option<&str>) -> Result<()> {
    let row = LabelRow {
        kind: owner.kind().to_owned(),
        id: owner.id(),
        name: name.to_owned(),
        value: value.map(str::to_owned),
    };
    client.insert("labels", &[row])
}

pub(super) fn remove_of_traces(client: &Client, ids: &[TraceId]) -> Result<()> {
    let mut statement = client.statement();
    let sql = format!(
        "SELECT kind, id, name FROM labels FINAL WHERE value IS NOT NULL AND {}",
        statement.id_in(ids)
    );
    let labels: Vec<(String, u128, String)> = statement.select(&sql)?;
    let removals = labels.into_iter().map(|(kind, id, name)| LabelRow {
        kind,
        id,
        name,
        value: None,
    });
    client.insert("labels", &Vec::from_iter(removals))
}

pub(super) fn pinned_among(client: &Client, ids: &[TraceId]) -> Result<Vec<TraceId>> {
    let mut statement = client.statement();
    let sql = format!("{PINNED} AND {}", statement.id_in(ids));
    statement.select_ids(&sql)
}

pub(super) fn traces_with_numbered_notes(client: &Client) -> Result<Vec<TraceId>> {
    client.statement().select_ids(&format!(
        "SELECT DISTINCT id FROM labels FINAL WHERE kind = 'note' AND value IS NOT NULL
         AND name <> '{RUN_NAME}' AND NOT startsWith(name, '{STEP_PREFIX}')"
    ))
}
