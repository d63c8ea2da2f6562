//! Removes the journals of finished runs.
//!
//! Invariant: a job's file says that its run has expired before the journal goes, and both happen
//! under the journal's lock. So no crash and no race makes a finished job look new.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;

use backtrail_domain::{Outcome, TraceId};

use super::job_file;
use super::layout::Layout;
use crate::error::{Result, WithPath};
use crate::journal::{Journal, RunState};

/// Returns how many journals it removed.
pub(super) fn expire(
    layout: &Layout,
    before: SystemTime,
    is_spared: &dyn Fn(TraceId) -> bool,
) -> Result<usize> {
    let is_old = |run| {
        layout
            .journal_modified(run)
            .is_some_and(|time| time < before)
    };
    let mut runs = layout.runs();
    runs.retain(|run| is_old(*run) && !is_spared(*run));
    if runs.is_empty() {
        return Ok(0);
    }

    // A job's file is older than its journal, so none of these runs can get one later.
    let job_files = job_files_by_run(layout)?;
    let mut expired = 0;
    for run in runs {
        let path = layout.journal(run);
        let Ok(journal) = File::open(&path) else {
            continue;
        };
        if journal.try_lock().is_err() || !is_old(run) {
            continue;
        }
        // A journal that cannot be read is the only evidence of what its run did.
        let state = Journal::read(&path, run);
        let Some(outcome) = state.ok().as_ref().and_then(final_outcome) else {
            continue;
        };

        if let Some(job_file) = job_files.get(&run) {
            job_file::mark_expired(job_file, outcome)?;
        }
        layout.run_folder(run).remove();
        fs::remove_file(&path).with_path(&path)?;
        super::unsent::unmark(layout, run);
        expired += 1;
    }
    Ok(expired)
}

/// `None` while the journal is needed: to finish the run, for a person, or to send its spans.
fn final_outcome(state: &RunState) -> Option<Outcome> {
    let outcome = state.ending()?.outcome;
    if !outcome.is_final() || state.waits_for_person() || !state.is_fully_exported() {
        return None;
    }
    Some(outcome)
}

/// Fails unless every file can be read, since one that is missed would let its job run again.
fn job_files_by_run(layout: &Layout) -> Result<HashMap<TraceId, PathBuf>> {
    let folder = layout.jobs_folder();
    let mut files = HashMap::new();
    if !folder.try_exists().with_path(&folder)? {
        return Ok(files);
    }
    for entry in fs::read_dir(&folder).with_path(&folder)? {
        let path = entry.with_path(&folder)?.path();
        if let Some(run) = job_file::run_in(&path)? {
            files.insert(run, path);
        }
    }
    Ok(files)
}
