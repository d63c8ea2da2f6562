//! Where things are in a harness's folder.
//!
//! ```text
//! RUN.jsonl     a run's journal
//! RUN/          its long outputs, and the locks of its running commands
//! jobs/DIGEST   the run that a job key belongs to; it outlives an expired journal
//! unsent/RUN    an empty file, for a run whose spans may not all have been sent
//! ```

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use backtrail_domain::TraceId;

use crate::digest::digest;
use crate::error::{HarnessError, Result};
use crate::run_folder::RunFolder;

const JOURNAL_SUFFIX: &str = ".jsonl";
const JOBS: &str = "jobs";
const UNSENT: &str = "unsent";

#[derive(Clone)]
pub(super) struct Layout {
    root: PathBuf,
}

impl Layout {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub(super) fn journal(&self, run: TraceId) -> PathBuf {
        self.root.join(format!("{run}{JOURNAL_SUFFIX}"))
    }

    pub(super) fn existing_journal(&self, run: TraceId) -> Result<PathBuf> {
        let path = self.journal(run);
        if !path.exists() {
            return Err(HarnessError::NoJournal(run));
        }
        Ok(path)
    }

    pub(super) fn journal_modified(&self, run: TraceId) -> Option<SystemTime> {
        fs::metadata(self.journal(run)).ok()?.modified().ok()
    }

    pub(super) fn run_folder(&self, run: TraceId) -> RunFolder {
        RunFolder::new(self.root.join(run.to_string()))
    }

    /// A key is the user's text, so only its digest goes into the path.
    pub(super) fn job_file(&self, key: &str) -> PathBuf {
        self.jobs_folder().join(digest(&[key]))
    }

    pub(super) fn jobs_folder(&self) -> PathBuf {
        self.root.join(JOBS)
    }

    pub(super) fn unsent_marker(&self, run: TraceId) -> PathBuf {
        self.root.join(UNSENT).join(run.to_string())
    }

    pub(super) fn runs(&self) -> Vec<TraceId> {
        file_names(&self.root)
            .iter()
            .filter_map(|name| name.strip_suffix(JOURNAL_SUFFIX)?.parse().ok())
            .collect()
    }

    pub(super) fn runs_marked_unsent(&self) -> Vec<TraceId> {
        file_names(&self.root.join(UNSENT))
            .iter()
            .filter_map(|name| name.parse().ok())
            .collect()
    }
}

/// A folder that cannot be read, as before the first run, counts as empty.
fn file_names(folder: &Path) -> Vec<String> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    entries
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .collect()
}
