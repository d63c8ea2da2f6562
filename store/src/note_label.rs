//! A note as it is stored: a label whose value is JSON.
//!
//! The label's name says what the note is about: `0` for the run, `step ID` for a step, and a bare
//! number for a step as version 0.1.0 named it.

use backtrail_domain::Note;

use crate::contract::NoteSubject;
use crate::error::{OrFailed, Result, StoreError};

pub(crate) const RUN_NAME: &str = "0";
pub(crate) const STEP_PREFIX: &str = "step ";

/// `None` for an empty note, which is not stored.
pub(crate) fn value(note: &Note) -> Result<Option<String>> {
    if note.mark.is_none() && note.text.is_empty() {
        return Ok(None);
    }
    serde_json::to_string(note).map(Some).or_failed()
}

pub(crate) fn parse(name: &str, value: &str) -> Result<(NoteSubject, Note)> {
    let subject = parse_subject(name).ok_or(StoreError::Damaged)?;
    let note = serde_json::from_str(value).map_err(|_| StoreError::Damaged)?;
    Ok((subject, note))
}

pub(crate) fn name(subject: &NoteSubject) -> String {
    match subject {
        NoteSubject::Run => RUN_NAME.to_owned(),
        NoteSubject::Step(step) => format!("{STEP_PREFIX}{step}"),
        NoteSubject::StepNumber(number) => number.to_string(),
    }
}

fn parse_subject(label_name: &str) -> Option<NoteSubject> {
    if label_name == RUN_NAME {
        return Some(NoteSubject::Run);
    }
    if let Some(step) = label_name.strip_prefix(STEP_PREFIX) {
        return step.parse().ok().map(NoteSubject::Step);
    }
    label_name.parse().ok().map(NoteSubject::StepNumber)
}
