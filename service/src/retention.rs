//! Deletes old traces and journals, where the user asked for that, and decides when to compact.

use std::collections::HashSet;
use std::time::{Duration, Instant, UNIX_EPOCH};

use backtrail_domain::{Facet, Outcome, RunQuery, TraceId};
use backtrail_harness_lite::Harness;
use backtrail_store::{Result, StoreError};

use crate::analysed_store::AnalysedStore;
use crate::clock::now_ns;
use crate::config::Retention;

const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// Each check reads all the old journals that are still needed.
const JOURNAL_CHECK_INTERVAL: Duration = Duration::from_secs(600);
/// Compacting copies the file, so expiry by age does it seldom.
const COMPACTION_INTERVAL: Duration = Duration::from_secs(6 * 3600);
/// A compaction is followed by a rest this many times as long, however many runs are deleted.
const REST_FACTOR: u32 = 9;
const NS_PER_DAY: f64 = 86_400e9;

pub(crate) struct RetentionSchedule {
    retention: Retention,
    journals: Harness,
    checked_at: Option<Instant>,
    journals_checked_at: Option<Instant>,
    compacted_at: Option<Instant>,
    rests_until: Instant,
}

impl RetentionSchedule {
    pub(crate) fn new(retention: Retention, journals: Harness) -> Self {
        Self {
            retention,
            journals,
            checked_at: None,
            journals_checked_at: None,
            compacted_at: None,
            rests_until: Instant::now(),
        }
    }

    pub(crate) fn apply_if_due(&mut self, runs: &AnalysedStore) -> Result<()> {
        if let Some(days) = self.retention.journal_days
            && is_due(self.journals_checked_at, JOURNAL_CHECK_INTERVAL)
        {
            self.journals_checked_at = Some(Instant::now());
            self.expire_journals(runs, days);
        }
        if is_due(self.checked_at, CHECK_INTERVAL) {
            self.checked_at = Some(Instant::now());
            self.apply(runs)?;
        }
        if runs.must_compact_soon() && Instant::now() >= self.rests_until {
            self.compact(runs)?;
        }
        Ok(())
    }

    fn apply(&mut self, runs: &AnalysedStore) -> Result<()> {
        // Space that is already free must not count against the runs that are left. So if it
        // cannot be given back, only age deletes runs.
        let mut max_bytes = self.max_bytes();
        if self.is_too_large(runs) && self.compact(runs).is_err() {
            max_bytes = u64::MAX;
        }

        if self.retention.days.is_some() || runs.store().size_bytes() > max_bytes {
            let expired = self.expired(runs, max_bytes)?;
            self.delete(runs, &expired)?;
        }

        let is_disk_full = matches!(runs.store().check_room(), Err(StoreError::Full));
        if is_disk_full {
            tracing::warn!(
                "records are refused, because the disk has no room beyond the store's reserve; \
                 free some, delete runs, or lower the retention limit"
            );
        }
        if self.is_too_large(runs) || is_disk_full || is_due(self.compacted_at, COMPACTION_INTERVAL)
        {
            self.compact(runs)?;
        }
        Ok(())
    }

    fn expired(&self, runs: &AnalysedStore, max_bytes: u64) -> Result<Vec<TraceId>> {
        let before_ns = self.retention.days.map_or(0, days_ago_ns);
        let mut expired = runs.store().expired(before_ns, max_bytes)?;
        if !expired.is_empty() {
            let waiting = waiting_harness_runs(runs)?;
            expired.retain(|run| !waiting.contains(run) && !self.waits_by_its_journal(*run));
        }
        Ok(expired)
    }

    /// After a crash in mid-call, only the journal shows that the call is in doubt.
    fn waits_by_its_journal(&self, run: TraceId) -> bool {
        self.journals
            .state(run)
            .is_ok_and(|state| state.waits_for_person())
    }

    fn expire_journals(&self, runs: &AnalysedStore, days: f64) {
        let before = UNIX_EPOCH + Duration::from_nanos(days_ago_ns(days));
        let may_be_pinned = |run| runs.store().is_pinned(run).unwrap_or(true);
        match self.journals.expire(before, may_be_pinned) {
            Ok(0) => {}
            Ok(journals) => tracing::info!(journals, "retention deleted old journals"),
            Err(error) => tracing::warn!(%error, "old journals were kept, and will be tried again"),
        }
    }

    /// A run that was pinned since it was found to have expired is spared.
    fn delete(&self, runs: &AnalysedStore, expired: &[TraceId]) -> Result<()> {
        if expired.is_empty() {
            return Ok(());
        }
        let deleted = runs.delete_unpinned(expired)?;
        if deleted > 0 {
            tracing::info!(traces = deleted, "retention deleted old traces");
        }
        Ok(())
    }

    fn compact(&mut self, runs: &AnalysedStore) -> Result<()> {
        if !runs.store().has_deleted()? {
            return Ok(());
        }
        let started_at = Instant::now();
        let result = runs.compact();
        self.rests_until = Instant::now() + started_at.elapsed() * REST_FACTOR;
        if result.is_ok() {
            self.compacted_at = Some(Instant::now());
        }
        result
    }

    fn is_too_large(&self, runs: &AnalysedStore) -> bool {
        runs.store().size_bytes() > self.max_bytes()
    }

    fn max_bytes(&self) -> u64 {
        let size_mb = self.retention.size_mb;
        size_mb.map_or(u64::MAX, |mb| mb.saturating_mul(1 << 20))
    }
}

/// The harness runs whose traces say that they wait for a person, wherever their journals are.
///
/// Another framework goes on in a new trace, so its old one would wait for ever. So would a replay.
fn waiting_harness_runs(runs: &AnalysedStore) -> Result<HashSet<TraceId>> {
    const PAGE_SIZE: usize = 200;

    let store = runs.settled();
    let mut waiting = HashSet::new();
    for outcome in [Outcome::Waiting, Outcome::Uncertain] {
        let query = RunQuery::newest(PAGE_SIZE).originals();
        let mut query = query.with(Facet::Outcome, outcome.as_str());
        loop {
            let page = store.runs(&query)?;
            let of_harness = page.runs.iter().filter(|run| !run.replay.needs_program);
            waiting.extend(of_harness.map(|run| run.trace_id));
            if page.next.is_none() {
                break;
            }
            query.after = page.next;
        }
    }
    Ok(waiting)
}

fn days_ago_ns(days: f64) -> u64 {
    now_ns().saturating_sub((days * NS_PER_DAY) as u64)
}

fn is_due(last: Option<Instant>, interval: Duration) -> bool {
    last.is_none_or(|last| last.elapsed() >= interval)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use backtrail_collector::otlp;
    use backtrail_store::DuckStore;
    use serde_json::json;

    use super::*;
    use crate::analysed_store::Options;

    fn store_trace(runs: &AnalysedStore, name: &str) -> TraceId {
        let id = TraceId::derive(&[name]);
        let span = json!({"traceId": id, "spanId": "00000000000000a1", "name": name});
        let export = json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]});
        let decoded = otlp::decode_json(export.to_string().as_bytes()).unwrap();
        runs.ingest(decoded.batch).unwrap();
        id
    }

    #[test]
    fn a_run_pinned_after_it_was_found_to_have_expired_is_spared() {
        let store = Arc::new(DuckStore::in_memory().unwrap());
        let runs = AnalysedStore::new(store, Options::default()).unwrap();
        let pinned = store_trace(&runs, "pinned");
        let unpinned = store_trace(&runs, "unpinned");
        let retention = Retention {
            days: Some(0.0),
            ..Retention::default()
        };
        let folder = tempfile::tempdir().unwrap();
        let schedule = RetentionSchedule::new(retention, Harness::new(folder.path()));

        let expired = schedule.expired(&runs, u64::MAX).unwrap();
        assert_eq!(expired, [pinned, unpinned]);
        runs.store().pin(pinned, true).unwrap();
        schedule.delete(&runs, &expired).unwrap();

        assert!(runs.recording(pinned).unwrap().is_some());
        assert!(runs.store().trace(unpinned).unwrap().is_none());
    }
}
