//! What a server does between requests: analysis, retention, and sending journals' spans.

use std::ops::ControlFlow;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use backtrail_store::{Result, StoreError};
use parking_lot::MutexGuard;

use crate::analysed_store::AnalysedStore;
use crate::analyser::{Pace, Progress};
use crate::config::Retention;
use crate::retention::RetentionSchedule;
use crate::service::Service;

/// Short enough for findings to feel live, long enough to analyse many batches at once.
const ROUND: Duration = Duration::from_millis(100);
/// Even when analysis is behind, others get this long to take the analyser's lock.
const MIN_REST: Duration = Duration::from_millis(5);
const ROUNDS_PER_OUTDATED_CHECK: u64 = 6;
const SETTINGS_INTERVAL: Duration = Duration::from_secs(2);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(2);
const JOURNAL_SWEEP_INTERVAL: Duration = Duration::from_secs(2);

impl Service {
    /// Starts the threads of a long-running process.
    pub fn start_background_work(&self, retention: Retention) {
        let store = Arc::downgrade(&self.runs);
        thread::spawn(move || analyse_until_closed(&store));

        // On a thread of its own, since compacting a large store takes long.
        let store = Arc::downgrade(&self.runs);
        let schedule = RetentionSchedule::new(retention, self.harness.clone());
        thread::spawn(move || keep_up_until_closed(&store, schedule));

        if self.runs.store().peers().is_some() {
            let store = Arc::downgrade(&self.runs);
            thread::spawn(move || follow_settings_until_closed(&store));
        }

        // A command that could not reach the store has left its spans in its journal.
        let harness = self.harness.clone();
        thread::spawn(move || {
            loop {
                harness.send_unsent();
                thread::sleep(JOURNAL_SWEEP_INTERVAL);
            }
        });
    }
}

fn keep_up_until_closed(store: &Weak<AnalysedStore>, mut schedule: RetentionSchedule) {
    while run_once(store, |store| schedule.apply_if_due(store)).is_continue() {
        thread::sleep(ROUND);
    }
}

fn follow_settings_until_closed(store: &Weak<AnalysedStore>) {
    while run_once(store, AnalysedStore::follow_shared_settings).is_continue() {
        thread::sleep(SETTINGS_INTERVAL);
    }
}

/// Breaks once the store is gone or closed.
fn run_once(
    store: &Weak<AnalysedStore>,
    work: impl FnOnce(&AnalysedStore) -> Result<()>,
) -> ControlFlow<()> {
    let Some(store) = store.upgrade() else {
        return ControlFlow::Break(());
    };
    match work(&store) {
        Ok(()) => {}
        Err(StoreError::Closed) => return ControlFlow::Break(()),
        Err(error) => {
            tracing::warn!(%error, "background work failed and will be tried again");
            thread::sleep(REST_AFTER_FAILURE);
        }
    }
    ControlFlow::Continue(())
}

fn analyse_until_closed(store: &Weak<AnalysedStore>) {
    let mut worker = Worker {
        round: 0,
        outdated: Progress::Done,
    };
    let mut started_at = Instant::now();

    loop {
        let rest = match worker.outdated {
            Progress::MoreToDo => MIN_REST,
            Progress::Done => ROUND.saturating_sub(started_at.elapsed()).max(MIN_REST),
        };
        thread::sleep(rest);
        started_at = Instant::now();

        if run_once(store, |store| worker.run_round(store)).is_break() {
            return;
        }
    }
}

struct Worker {
    round: u64,
    /// Whether outdated summaries are being rebuilt.
    outdated: Progress,
}

impl Worker {
    fn run_round(&mut self, store: &AnalysedStore) -> Result<()> {
        let is_check_due = self.round.is_multiple_of(ROUNDS_PER_OUTDATED_CHECK);
        self.round += 1;

        let mut analyser = store.analyser();
        analyser.wake(&store.take_ended());
        let analysed = analyser.analyse_pending(Pace::Leisurely);
        let reanalysed = if is_check_due || self.outdated == Progress::MoreToDo {
            analyser.reanalyse_outdated()
        } else {
            Ok(Progress::Done)
        };
        self.outdated = *reanalysed.as_ref().unwrap_or(&Progress::Done);
        // A waiting read goes next, rather than this thread again.
        MutexGuard::unlock_fair(analyser);

        analysed.and(reanalysed).map(drop)
    }
}
