//! The file that ties a job key to its run.
//!
//! It holds the run's id and, once the journal has expired, `expired` and the run's outcome. The
//! first release takes such a file for damaged, so it does not start the job again either.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use backtrail_domain::{Outcome, TraceId};

use super::run_id::new_run_id;
use crate::disk::{open_private, sync_folder_of};
use crate::error::{HarnessError, Result, WithPath};

const EXPIRED: &str = "expired";

/// The job's run, or else a new one, whose id is on disk before the run does anything.
pub(super) fn claim(path: &Path) -> Result<TraceId> {
    // Two processes that start the job at once must get the same id.
    let (mut file, contents) = lock_and_read(path)?;
    if !contents.is_empty() {
        return parse(path, &contents);
    }

    let run = new_run_id();
    file.write_all(run.to_string().as_bytes()).with_path(path)?;
    file.sync_data().with_path(path)?;
    sync_folder_of(path);
    Ok(run)
}

/// The job's run, whether or not it has expired.
pub(super) fn run_in(path: &Path) -> Result<Option<TraceId>> {
    let contents = fs::read_to_string(path).with_path(path)?;
    let id = contents.split_whitespace().next();
    Ok(id.and_then(|id| id.parse().ok()))
}

/// Once this has returned, the job is never started again.
pub(super) fn mark_expired(path: &Path, outcome: Outcome) -> Result<()> {
    let (mut file, contents) = lock_and_read(path)?;
    if !contents.contains(EXPIRED) {
        let mark = format!(" {EXPIRED} {}", outcome.as_str());
        file.write_all(mark.as_bytes()).with_path(path)?;
    }
    file.sync_data().with_path(path)
}

fn lock_and_read(path: &Path) -> Result<(File, String)> {
    let mut file = open_private(path).with_path(path)?;
    file.lock().with_path(path)?;

    let mut contents = String::new();
    file.read_to_string(&mut contents).with_path(path)?;
    Ok((file, contents))
}

fn parse(path: &Path, contents: &str) -> Result<TraceId> {
    let damaged = || HarnessError::Damaged {
        path: path.to_owned(),
        line: 1,
        cause: "it should hold a run id".to_owned(),
    };
    let words: Vec<_> = contents.split_whitespace().collect();
    match words.as_slice() {
        [id] => id.parse().map_err(|_| damaged()),
        [id, EXPIRED, outcome] => Err(HarnessError::Expired {
            run: id.parse().map_err(|_| damaged())?,
            outcome: (*outcome).to_owned(),
        }),
        _ => Err(damaged()),
    }
}
