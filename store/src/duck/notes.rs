//! Notes, kept as labels whose value is JSON.

use backtrail_domain::{Note, TraceId};
use duckdb::Connection;

use super::labels::{self, LabelKind};
use super::sql::{id_in, select, select_ids};
use crate::contract::NoteSubject;
use crate::error::Result;
use crate::note_label::{self, RUN_NAME, STEP_PREFIX};

pub(super) fn of_trace(connection: &Connection, id: TraceId) -> Result<Vec<(NoteSubject, Note)>> {
    let sql = format!(
        "SELECT name, value FROM labels WHERE {} AND kind = ? ORDER BY name",
        id_in(&[id])
    );
    let labels: Vec<(String, String)> =
        select(connection, &sql, [LabelKind::Note.as_ref()], |row| {
            row.try_into()
        })?;

    labels
        .iter()
        .map(|(name, value)| note_label::parse(name, value))
        .collect()
}

pub(super) fn traces_with_numbered_notes(connection: &Connection) -> Result<Vec<TraceId>> {
    let sql = "SELECT DISTINCT id FROM labels
               WHERE kind = ? AND name <> ? AND NOT starts_with(name, ?)";
    select_ids(
        connection,
        sql,
        [LabelKind::Note.as_ref(), RUN_NAME, STEP_PREFIX],
    )
}

/// Replaces the note on this subject. An empty note removes it.
pub(super) fn set(
    connection: &Connection,
    id: TraceId,
    subject: &NoteSubject,
    note: &Note,
) -> Result<()> {
    let name = note_label::name(subject);
    match note_label::value(note)? {
        Some(value) => labels::set(connection, id, LabelKind::Note, &name, &value),
        None => labels::remove(connection, id, LabelKind::Note, &name),
    }
}
