//! Starts, resumes and answers runs, whose journals live in one folder.

mod decision;
mod expiry;
mod job_file;
mod layout;
mod options;
mod run_id;
mod segment;
mod unsent;

use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use backtrail_domain::{Message, Outcome, Role, TraceId};
use parking_lot::Mutex;

pub use self::decision::Decision;
use self::layout::Layout;
pub use self::options::{Resume, Start};
pub use self::run_id::new_run_id;
use crate::agent::Agent;
use crate::definition::Opening;
use crate::error::{HarnessError, Result, WithPath};
use crate::export::{self, Destination};
use crate::journal::{Durability, FORMAT, Journal, Pending, Record, RunState};
use crate::machine::Ending;
use crate::perform::Driver;

/// Long enough to outlast another process that is only sending a journal's spans.
const LOCK_TIMEOUT: Duration = Duration::from_millis(500);

/// Drives agents, and keeps the journals of their runs.
#[derive(Clone)]
pub struct Harness {
    layout: Layout,
    durability: Durability,
    destinations: Vec<Destination>,
}

/// A run that has stopped, for good or for now.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    pub run: TraceId,
    pub ending: Ending,
    /// The calls that wait for [`Harness::decide`].
    pub pending: Vec<Pending>,
    /// Destinations that lack some spans, with why. [`Harness::send_unsent`] tries them again.
    pub unsent: Vec<String>,
}

impl Harness {
    /// A harness whose journals are in `folder`, which is made when it is first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            layout: Layout::new(folder.into()),
            durability: Durability::Sync,
            destinations: Vec::new(),
        }
    }

    pub fn durability(mut self, durability: Durability) -> Self {
        self.durability = durability;
        self
    }

    /// Adds a place to send every run's spans to.
    pub fn export_to(mut self, destination: Destination) -> Self {
        self.destinations.push(destination);
        self
    }

    /// Starts a run, and drives it until it has an answer or cannot go on.
    pub fn run(&self, agent: &Agent, start: Start) -> Result<Finished> {
        self.run_announced(agent, start, |_| {})
    }

    /// As [`Self::run`], telling the run's id as soon as it can be resumed.
    pub fn run_announced(
        &self,
        agent: &Agent,
        start: Start,
        announce: impl FnOnce(TraceId),
    ) -> Result<Finished> {
        let mut journal = match &start.key {
            Some(key) => self.open_job(key)?,
            None => self.open(new_run_id())?,
        };
        let run = journal.state.run;

        let task = Message::from_text(Role::User, agent.secrets().scrub(&start.task));
        if let Some(opening) = &journal.state.opening {
            // The job was started before.
            if opening.messages.last() != Some(&task) {
                return Err(HarnessError::OtherTask(run));
            }
        } else {
            let mut messages = start.history;
            messages.push(task);
            let opening = Opening {
                messages,
                conversation_id: start.conversation_id.unwrap_or_else(|| run.to_string()),
            };
            journal.append(Record::Opened {
                format: FORMAT,
                run,
                opening,
                link: None,
            })?;
            journal.append(segment::started(agent, &self.destinations))?;
        }

        announce(run);
        self.drive(agent, journal, start.resume)
    }

    /// Goes on from the journal. A run that has its answer returns it.
    pub fn resume(&self, agent: &Agent, run: TraceId, options: Resume) -> Result<Finished> {
        let journal = self.open_existing(run)?;
        self.drive(agent, journal, options)
    }

    /// Records a person's decision. [`Self::resume`] then acts on it.
    ///
    /// `which` is a pending call's name or the start of its digest. It is needed when several wait.
    pub fn decide(&self, run: TraceId, which: Option<&str>, decision: Decision) -> Result<Pending> {
        let mut journal = self.open_existing(run)?;
        let call = decision.find_call(&journal.state, which)?;

        if matches!(decision, Decision::NotHappened)
            && self.layout.run_folder(run).is_command_running(&call.call)
        {
            return Err(HarnessError::StillRunning(call.tool));
        }

        journal.append(decision.into_record(&call))?;
        journal.sync()?;
        Ok(call)
    }

    /// The run as its journal has it now.
    pub fn state(&self, run: TraceId) -> Result<RunState> {
        Journal::read(&self.layout.existing_journal(run)?, run)
    }

    /// The runs that have a journal, the latest written first.
    pub fn runs(&self) -> Vec<TraceId> {
        let mut runs = self.layout.runs();
        runs.sort_by_cached_key(|run| Reverse(self.layout.journal_modified(*run)));
        runs
    }

    /// Sends the spans that a crash or an absent collector left behind.
    ///
    /// Runs that are being driven are skipped, since they send their own.
    pub fn send_unsent(&self) {
        unsent::send_all(&self.layout, &self.destinations);
    }

    /// Removes a run's journal and outputs. Starting its job again then does the work again.
    pub fn delete(&self, run: TraceId) -> Result<()> {
        let Ok(path) = self.layout.existing_journal(run) else {
            return Ok(());
        };
        let journal = File::open(&path).with_path(&path)?;
        if journal.try_lock().is_err() {
            return Err(HarnessError::Busy(run));
        }

        self.layout.run_folder(run).remove();
        unsent::unmark(&self.layout, run);
        fs::remove_file(&path).with_path(&path)
    }

    /// Removes the journals and outputs of finished runs that were last written before `before`,
    /// and counts them. Starting the job of one again then fails with [`HarnessError::Expired`].
    ///
    /// A run is kept if it crashed, waits for a person, or has spans left to send.
    pub fn expire(&self, before: SystemTime, is_spared: impl Fn(TraceId) -> bool) -> Result<usize> {
        expiry::expire(&self.layout, before, &is_spared)
    }

    fn drive(&self, agent: &Agent, journal: Journal, options: Resume) -> Result<Finished> {
        let run = journal.state.run;
        unsent::mark(&self.layout, run)?;

        let earlier_ending = journal.state.ending().cloned();
        let journal = Mutex::new(journal);
        let ending = match earlier_ending {
            Some(ending) if ending.outcome == Outcome::Ok => ending,
            _ => self.drive_segment(agent, run, &journal, options)?,
        };

        self.layout.run_folder(run).remove_if_empty();
        let unsent = unsent::send(&self.layout, &journal, &self.destinations)?;
        Ok(Finished {
            run,
            ending,
            pending: journal.into_inner().state.pending(),
            unsent,
        })
    }

    fn drive_segment(
        &self,
        agent: &Agent,
        run: TraceId,
        journal: &Mutex<Journal>,
        options: Resume,
    ) -> Result<Ending> {
        segment::begin(&mut journal.lock(), agent, &self.destinations, options)?;

        let folder = self.layout.run_folder(run);
        let driver = Driver {
            run,
            journal,
            folder: Some(&folder),
            interceptor: None,
            secrets: agent.secrets(),
        };
        export::in_background(journal, &self.destinations, || driver.drive(agent))
    }

    fn open(&self, run: TraceId) -> Result<Journal> {
        Journal::open(
            &self.layout.journal(run),
            run,
            self.durability,
            LOCK_TIMEOUT,
        )
    }

    fn open_job(&self, key: &str) -> Result<Journal> {
        let job_file = self.layout.job_file(key);
        let journal = self.open(job_file::claim(&job_file)?)?;
        // The run may have expired just before its journal was opened.
        job_file::claim(&job_file)?;
        Ok(journal)
    }

    fn open_existing(&self, run: TraceId) -> Result<Journal> {
        self.layout.existing_journal(run)?;
        let journal = self.open(run)?;
        // It may have expired while we waited for its lock.
        self.layout.existing_journal(run)?;
        // A crash before the first record leaves an empty file.
        if journal.state.opening.is_none() {
            return Err(HarnessError::NoJournal(run));
        }
        Ok(journal)
    }
}
