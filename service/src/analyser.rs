//! Follows the store's changes, and saves a summary for each trace that grew.
//!
//! It learns what changed from the store, not from ingestion, so recovery after a crash is the
//! ordinary path.
//!
//! Where nodes share a store, each analyses its share in the background. A node on which someone
//! waits to read analyses all that is stale, since it cannot know that the others are alive.

mod conversations;
mod open_runs;
mod rests;

use std::collections::{BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use backtrail_analysis::Settings;
use backtrail_domain::{Outcome, Summary, Trace, TraceId};
use backtrail_store::{Analysed, Channel, Outline, Peers, Result, Share, Store, StoreError};
use tokio::sync::broadcast;

use self::open_runs::{OpenRun, OpenRuns};
use self::rests::Rests;
use crate::alerts::{Doorbell, posts_about};
use crate::clock::now_ns;
use crate::metrics::RunCounters;

/// Traces that are read together, and whose summaries share a commit.
const TRACES_PER_GROUP: usize = 256;
/// Smaller, since reads wait while a group is analysed and these runs are not urgent.
const OUTDATED_PER_GROUP: usize = 64;
/// When new settings rebuild runs older than this, their findings are no news.
const MAX_AGE_OF_NEWS: Duration = Duration::from_secs(3600);
/// How often an idle node asks what the others have stored and analysed.
const PEERS_INTERVAL: Duration = Duration::from_millis(300);

pub(crate) struct Analyser {
    store: Arc<dyn Store>,
    settings: Settings,
    /// Saved with each summary, so that those made under other settings can be found.
    fingerprint: String,
    /// Every change up to this store version is either analysed or in `pending`.
    known_version: u64,
    /// Traces with records that no summary covers yet, and the first such version.
    pending: HashMap<TraceId, u64>,
    open_runs: OpenRuns,
    rests: Rests,
    peers_asked_at: Option<Instant>,
    listeners: Listeners,
}

/// Who hears of what analysis finds.
pub(crate) struct Listeners {
    pub(crate) changes: broadcast::Sender<Arc<[TraceId]>>,
    pub(crate) counters: RunCounters,
    /// Set if findings are to go to a webhook.
    pub(crate) webhook: Option<Arc<Doorbell>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    /// Someone is waiting to read.
    Now,
    /// A run that is costly to analyse waits a little for more of its spans.
    Leisurely,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Done,
    MoreToDo,
}

impl Analyser {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        settings: Settings,
        listeners: Listeners,
    ) -> Result<Self> {
        Ok(Self {
            known_version: store.analysed_through()?,
            fingerprint: settings.fingerprint(),
            store,
            settings,
            pending: HashMap::new(),
            open_runs: OpenRuns::default(),
            rests: Rests::default(),
            peers_asked_at: None,
            listeners,
        })
    }

    pub(crate) fn use_settings(&mut self, settings: Settings) {
        self.fingerprint = settings.fingerprint();
        self.settings = settings;
        // What has been read of unfinished runs was judged by the old ones.
        self.open_runs = OpenRuns::default();
    }

    /// Analyses everything that was stored up to this version.
    pub(crate) fn catch_up(&mut self, version: u64) -> Result<()> {
        // No version here tells of what other nodes have acknowledged.
        if self.store.peers().is_some() {
            self.analyse_pending(Pace::Now)?;
        }

        // Analysing a run can reveal that a later run of its conversation repeated one of its
        // writes. That later run becomes pending, so a second round is needed.
        for _ in 0..2 {
            if self.is_behind(version) {
                self.analyse_pending(Pace::Now)?;
            }
        }
        Ok(())
    }

    fn is_behind(&self, version: u64) -> bool {
        if self.store.peers().is_some() {
            return !self.pending.is_empty();
        }
        self.known_version < version || self.pending.values().any(|first| *first <= version)
    }

    /// Analyses the traces that have new records, oldest change first.
    pub(crate) fn analyse_pending(&mut self, pace: Pace) -> Result<()> {
        let store = self.store.clone();
        match store.peers() {
            Some(peers) => self.learn_from_peers(peers, pace)?,
            None => self.learn_of_changes()?,
        }

        let now = Instant::now();
        let mut due = Vec::new();
        for (&id, &first_version) in &self.pending {
            if pace == Pace::Now || !self.rests.is_resting(id, now) {
                due.push((first_version, id));
            }
        }
        due.sort_unstable();

        let ids: Vec<_> = due.into_iter().map(|(_, id)| id).collect();
        for group in ids.chunks(TRACES_PER_GROUP) {
            let started_at = Instant::now();
            self.analyse(group)?;
            self.rests.note_group(group.len(), started_at.elapsed());
        }
        self.rests.forget_idle(now);
        self.open_runs.evict_idle(now);
        Ok(())
    }

    fn learn_of_changes(&mut self) -> Result<()> {
        let version = self.store.version();
        if version <= self.known_version {
            return Ok(());
        }
        for change in self.store.changes(self.known_version)? {
            self.pending.entry(change.trace_id).or_insert(change.first);
            self.known_version = self.known_version.max(change.last);
        }
        self.known_version = self.known_version.max(version);
        Ok(())
    }

    fn learn_from_peers(&mut self, peers: &dyn Peers, pace: Pace) -> Result<()> {
        let version = self.store.version();
        let share = match pace {
            Pace::Now => Share::AllNodes,
            Pace::Leisurely => {
                let was_just_asked = self
                    .peers_asked_at
                    .is_some_and(|time| time.elapsed() < PEERS_INTERVAL);
                if was_just_asked {
                    return Ok(());
                }
                self.peers_asked_at = Some(Instant::now());
                self.pass_on_news(peers)?;
                Share::ThisNode
            }
        };
        for change in peers.stale(share)? {
            self.pending.entry(change.trace_id).or_insert(change.first);
        }
        self.known_version = version;
        Ok(())
    }

    /// Tells subscribers of the runs that other nodes have changed.
    fn pass_on_news(&self, peers: &dyn Peers) -> Result<()> {
        let changed = peers.changed_elsewhere()?;
        if !changed.is_empty() {
            // Sending fails only when nobody is subscribed.
            let _ = self.listeners.changes.send(changed.into());
        }
        Ok(())
    }

    /// Analyses one group of the runs that other settings produced, or that time has changed.
    pub(crate) fn reanalyse_outdated(&mut self) -> Result<Progress> {
        let mut ids = self
            .store
            .outdated(&self.fingerprint, now_ns(), OUTDATED_PER_GROUP)?;
        let progress = if ids.len() == OUTDATED_PER_GROUP {
            Progress::MoreToDo
        } else {
            Progress::Done
        };

        ids.sort_unstable();
        ids.dedup();
        self.analyse(&ids)?;
        Ok(progress)
    }

    /// These runs have probably ended, so their outcomes should not wait.
    pub(crate) fn wake(&mut self, ids: &[TraceId]) {
        for id in ids {
            self.rests.cancel(*id);
        }
    }

    pub(crate) fn forget(&mut self, deleted: &[TraceId]) {
        for id in deleted {
            self.open_runs.remove(*id);
            self.rests.cancel(*id);
            self.pending.remove(id);
        }
    }

    /// Summarises these traces, saves the summaries and tells subscribers.
    fn analyse(&mut self, ids: &[TraceId]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }

        let mut runs = match self.summarise(ids) {
            Err(StoreError::Damaged | StoreError::NoSuchTrace(_)) => {
                self.summarise_one_by_one(ids)?
            }
            runs => runs?,
        };
        let later_runs =
            conversations::add_repeated_effects(&*self.store, &self.settings.detectors, &mut runs)?;
        self.make_pending(later_runs, ids);

        let analysed = BTreeSet::from_iter(ids.iter().copied());
        let through = self.analysed_through(&analysed);
        let news: Vec<_> = runs
            .iter()
            .filter(|run| self.is_news(run))
            .map(|run| &run.summary)
            .collect();
        // Before the save, after which a crash would not bring these runs up again.
        self.post_findings(&news)?;
        self.store.save(&runs, &self.fingerprint, through)?;
        self.pending.retain(|id, _| !analysed.contains(id));
        if self.store.peers().is_some() {
            let overlooked =
                conversations::overlooked(&*self.store, &self.settings.detectors, &runs)?;
            self.make_pending(overlooked, &[]);
        }

        for run in news {
            self.listeners.counters.count(run);
        }
        // Sending fails only when nobody is subscribed.
        let _ = self.listeners.changes.send(ids.into());
        self.open_runs.evict_over_budget();
        Ok(())
    }

    fn is_news(&self, run: &Analysed) -> bool {
        let age = Duration::from_nanos(now_ns().saturating_sub(run.version));
        self.pending.contains_key(&run.summary.trace_id) || age < MAX_AGE_OF_NEWS
    }

    fn post_findings(&self, runs: &[&Summary]) -> Result<()> {
        let Some(doorbell) = &self.listeners.webhook else {
            return Ok(());
        };
        let posts: Vec<_> = runs.iter().flat_map(|run| posts_about(run)).collect();
        if !posts.is_empty() {
            self.store.enqueue(Channel::Webhook, &posts)?;
            doorbell.ring();
        }
        Ok(())
    }

    /// Makes runs pending because of what was found in `causes`.
    ///
    /// They take the version of the earliest cause. After a crash, analysis then starts again from
    /// that cause, and finds them again.
    fn make_pending(&mut self, ids: Vec<TraceId>, causes: &[TraceId]) {
        let versions = causes.iter().filter_map(|id| self.pending.get(id));
        let earliest = versions.min().copied().unwrap_or(self.known_version);
        for id in ids {
            let first_version = self.pending.entry(id).or_insert(earliest);
            *first_version = earliest.min(*first_version);
        }
    }

    /// The version up to which every change is analysed, once `analysed` are saved.
    fn analysed_through(&self, analysed: &BTreeSet<TraceId>) -> u64 {
        self.pending
            .iter()
            .filter(|(id, _)| !analysed.contains(id))
            .map(|(_, first_version)| first_version - 1)
            .min()
            .unwrap_or(self.known_version)
    }

    /// For a group with a trace that is damaged, or that another node has deleted, which must not
    /// hold up the others. Each is read from its start.
    fn summarise_one_by_one(&mut self, ids: &[TraceId]) -> Result<Vec<Analysed>> {
        let mut runs = Vec::new();
        for &id in ids {
            match self.summarise(&[id]) {
                Err(StoreError::Damaged) => runs.push(unreadable(id, "a stored record is damaged")),
                run => runs.extend(run?),
            }
        }
        Ok(runs)
    }

    fn summarise(&mut self, ids: &[TraceId]) -> Result<Vec<Analysed>> {
        let mut group: Vec<_> = ids.iter().map(|id| self.open_runs.take(*id)).collect();
        let mut tails: Vec<_> = group.iter_mut().map(|run| &mut run.tail).collect();
        let new_records = self.store.follow(&mut tails)?;

        let mut runs = Vec::with_capacity(ids.len());
        for (open_run, records) in group.into_iter().zip(new_records) {
            runs.push(self.summarise_run(open_run, records));
        }
        Ok(runs)
    }

    fn summarise_run(&mut self, mut open_run: OpenRun, new_records: Trace) -> Analysed {
        let id = new_records.id;
        let version = open_run.tail.version();
        let revision = open_run.tail.revision();

        // A bug that one odd trace sets off must not stop the analysis of all others.
        let extend = AssertUnwindSafe(|| open_run.extend(new_records, &self.settings));
        let Ok(run) = catch_unwind(extend) else {
            return unreadable(
                id,
                "Backtrail failed to analyse this trace; please report it",
            );
        };

        let is_unfinished = run.review_at_ns.is_some();
        let weight_bytes = open_run.tail.weight_bytes();
        // An unfinished run's outline would be written again and again, and other traces are
        // seldom in a query.
        let outline =
            (run.summary.is_agent_run && !is_unfinished).then(|| open_run.outline(&run.steps));
        if is_unfinished {
            self.rests.begin(id, open_run.analysis_time);
            self.open_runs.insert(id, open_run);
        } else {
            self.rests.cancel(id);
            open_run.free(run.steps);
        }
        Analysed {
            summary: run.summary,
            version,
            revision: Some(revision),
            review_at_ns: run.review_at_ns,
            outline,
            weight_bytes,
        }
    }
}

/// A summary for a trace that cannot be read, so that it is listed rather than hidden.
fn unreadable(id: TraceId, problem: &str) -> Analysed {
    tracing::error!(trace = %id, problem, "trace not analysed");

    let mut summary = Summary::new(id);
    summary.is_agent_run = true;
    summary.name = "unreadable".to_owned();
    summary.outcome = Outcome::Incomplete;
    summary.problems.push(problem.to_owned());
    Analysed {
        summary,
        version: 0,
        revision: None,
        review_at_ns: None,
        outline: Some(Outline::new(&[], [].iter())),
        weight_bytes: 0,
    }
}
