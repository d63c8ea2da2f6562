//! The store with its analyser: the one way in for records, and reads that see every record.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use backtrail_analysis::{Recording, Settings};
use backtrail_collector::{Redactor, Sink, otlp};
use backtrail_domain::{Batch, TraceId};
use backtrail_store::{Channel, Result, Store};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::broadcast;

use crate::alerts::Doorbell;
use crate::analyser::{Analyser, Listeners, Progress};
use crate::error::Error;
use crate::gateway::Counters;
use crate::metrics::{Commit, Metrics};
use crate::recordings::RecordingCache;
use crate::shared_settings::{self, CurrentSettings};

/// How long ingestion gives way to reads that wait for analysis.
const MAX_YIELD_TO_READS: Duration = Duration::from_millis(100);
/// A subscriber that falls further behind is told only that it missed something.
const CHANGES_BUFFERED: usize = 16;
const MAX_ENDED_NOTED: usize = 100_000;
const MAX_POSTS_COUNTED: usize = 10_000;

pub struct AnalysedStore {
    store: Arc<dyn Store>,
    settings: CurrentSettings,
    redactor: Redactor,
    analyser: Mutex<Analyser>,
    /// How many reads wait for analysis. Ingestion yields to them, or a flood would starve them.
    waiting_reads: Mutex<usize>,
    reads_served: Condvar,
    recordings: RecordingCache,
    changes: broadcast::Sender<Arc<[TraceId]>>,
    metrics: Metrics,
    pub(crate) doorbell: Arc<Doorbell>,
    /// Traces whose root span has come, which background analysis should not leave resting.
    ended: Mutex<Vec<TraceId>>,
    must_compact_soon: AtomicBool,
    /// Held during a compaction, so that closing can wait for it.
    compacting: Mutex<()>,
}

#[derive(Default)]
#[non_exhaustive]
pub struct Options {
    pub settings: Settings,
    pub redactor: Redactor,
    /// Whether each new finding goes into the outbox.
    pub has_webhook: bool,
}

impl AnalysedStore {
    pub fn new(store: Arc<dyn Store>, options: Options) -> Result<Arc<Self>> {
        let changes = broadcast::Sender::new(CHANGES_BUFFERED);
        let metrics = Metrics::new();
        let doorbell = Arc::new(Doorbell::default());
        let listeners = Listeners {
            changes: changes.clone(),
            counters: metrics.run_counters(),
            webhook: options.has_webhook.then(|| doorbell.clone()),
        };
        let analyser = Analyser::new(store.clone(), options.settings.clone(), listeners)?;

        Ok(Arc::new(Self {
            store,
            settings: CurrentSettings::new(options.settings),
            redactor: options.redactor,
            analyser: Mutex::new(analyser),
            waiting_reads: Mutex::new(0),
            reads_served: Condvar::new(),
            recordings: RecordingCache::default(),
            changes,
            metrics,
            doorbell,
            ended: Mutex::default(),
            must_compact_soon: AtomicBool::new(false),
            compacting: Mutex::default(),
        }))
    }

    /// Redacts and stores. Returns once the records are durable, with how many were new.
    pub fn ingest(&self, mut batch: Batch) -> Result<usize> {
        let started_at = Instant::now();
        let spans = batch.spans.len();
        let logs = batch.logs.len();

        // Before the costly part, so that a refusal is cheap.
        self.store.check_room()?;
        self.yield_to_reads();
        self.redactor.redact(&mut batch);
        let roots = batch.spans.iter().filter(|span| span.parent().is_none());
        let ended: Vec<_> = roots.map(|span| span.trace_id).collect();
        let new_records = self.store.append(batch.into_traces())?;
        self.note_ended(ended);

        self.metrics.count_commit(&Commit {
            spans,
            logs,
            new_records,
            duration: started_at.elapsed(),
        });
        Ok(new_records)
    }

    /// Ingests the spans of an OTLP request in protobuf, as the harness exports them.
    pub(crate) fn ingest_protobuf(&self, request: &[u8]) -> std::result::Result<(), Error> {
        let decoded = otlp::decode_protobuf(otlp::Signal::Traces, request)
            .map_err(|error| Error::invalid(error, "send OTLP traces as protobuf"))?;
        self.ingest(decoded.batch)?;
        Ok(())
    }

    fn note_ended(&self, ids: Vec<TraceId>) {
        let mut ended = self.ended.lock();
        // A command has no background analysis to take them away, so the list needs a limit.
        if ended.len() < MAX_ENDED_NOTED {
            ended.extend(ids);
        }
    }

    /// The traces whose root span has come since this was last called.
    pub(crate) fn take_ended(&self) -> Vec<TraceId> {
        std::mem::take(&mut self.ended.lock())
    }

    fn yield_to_reads(&self) {
        let mut waiting_reads = self.waiting_reads.lock();
        self.reads_served.wait_while_for(
            &mut waiting_reads,
            |reads| *reads > 0,
            MAX_YIELD_TO_READS,
        );
    }

    /// The store, once every acknowledged record shows in its runs.
    ///
    /// If analysis cannot be saved, as on a full disk, the runs saved so far can still be read.
    pub fn settled(&self) -> &dyn Store {
        let version = self.store.version();

        *self.waiting_reads.lock() += 1;
        let caught_up = self.analyser.lock().catch_up(version);
        *self.waiting_reads.lock() -= 1;
        self.reads_served.notify_all();

        if let Err(error) = caught_up {
            tracing::warn!(%error, "analysis is behind");
        }
        &*self.store
    }

    /// [`Self::settled`], for a reader that outlives this borrow.
    pub(crate) fn settled_to_keep(&self) -> Arc<dyn Store> {
        self.settled();
        self.store.clone()
    }

    /// The store as it is, for calls that do not depend on analysis.
    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    pub(crate) fn settings(&self) -> &CurrentSettings {
        &self.settings
    }

    /// Takes up any settings that another node has published. The runs are then outdated.
    pub(crate) fn follow_shared_settings(&self) -> Result<()> {
        let shared = shared_settings::load(&*self.store)?;
        if shared.fingerprint() == self.settings.get().fingerprint() {
            return Ok(());
        }

        tracing::info!("another node has changed the prices, turn caps or detectors");
        self.analyser.lock().use_settings(shared.clone());
        self.settings.set(shared);
        self.recordings.clear();
        Ok(())
    }

    pub(crate) fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    pub(crate) fn analyser(&self) -> MutexGuard<'_, Analyser> {
        self.analyser.lock()
    }

    /// A run with its steps and spans.
    pub fn recording(&self, id: TraceId) -> Result<Option<Arc<Recording>>> {
        self.recordings
            .get(self.settled(), id, &self.settings.get())
    }

    /// Tells of the runs whose summaries have just changed.
    pub(crate) fn subscribe(&self) -> broadcast::Receiver<Arc<[TraceId]>> {
        self.changes.subscribe()
    }

    /// Removes a trace, pinned or not. Its bytes stay on disk until [`Self::compact`].
    pub(crate) fn delete(&self, id: TraceId) -> Result<()> {
        let mut analyser = self.analyser.lock();
        self.store.delete(&[id])?;
        self.forget(&mut analyser, &[id]);
        self.must_compact_soon.store(true, Ordering::SeqCst);
        Ok(())
    }

    /// Whether someone has deleted a run since the last compaction began. They may want its text
    /// gone, whereas a run that merely expired can wait.
    pub(crate) fn must_compact_soon(&self) -> bool {
        self.must_compact_soon.load(Ordering::SeqCst)
    }

    /// Takes what is left of deleted traces off the disk, if anything is.
    pub(crate) fn compact(&self) -> Result<()> {
        let _compacting = self.compacting.lock();
        if !self.store.has_deleted()? {
            return Ok(());
        }
        let was_urgent = self.must_compact_soon.swap(false, Ordering::SeqCst);
        self.store.compact().inspect_err(|_| {
            self.must_compact_soon
                .fetch_or(was_urgent, Ordering::SeqCst);
        })
    }

    /// Removes those of the traces that are not pinned at this moment, and counts them.
    pub(crate) fn delete_unpinned(&self, ids: &[TraceId]) -> Result<usize> {
        let mut analyser = self.analyser.lock();
        let deleted = self.store.delete_unpinned(ids)?;
        self.forget(&mut analyser, &deleted);
        Ok(deleted.len())
    }

    fn forget(&self, analyser: &mut Analyser, deleted: &[TraceId]) {
        analyser.forget(deleted);
        self.recordings.clear();
        self.announce_change(deleted);
    }

    /// Tells subscribers of a change that analysis did not make.
    pub(crate) fn announce_change(&self, runs: &[TraceId]) {
        // Sending fails only when nobody is subscribed.
        let _ = self.changes.send(runs.into());
    }

    pub(crate) fn gateway_counters(&self) -> Counters {
        self.metrics.gateway.clone()
    }

    /// In Prometheus's text format.
    pub(crate) fn metrics(&self) -> String {
        // The counters matter most when the store is down.
        let stats = self.store.stats().ok();
        let outboxes = [Channel::Webhook, Channel::Alert]
            .map(|channel| self.store.outbox(channel, MAX_POSTS_COUNTED));
        let waiting_posts = outboxes.iter().flatten().map(Vec::len).sum();
        self.metrics
            .render(stats, self.store.size_bytes(), waiting_posts)
    }

    /// Brings up to date the runs that other settings produced, or that time has changed.
    pub fn reanalyse_outdated(&self) -> Result<()> {
        while self.analyser.lock().reanalyse_outdated()? == Progress::MoreToDo {}
        Ok(())
    }

    /// Gives every trace an up-to-date summary, or fails.
    pub(crate) fn analyse_all(&self) -> Result<()> {
        self.analyser.lock().catch_up(self.store.version())?;
        self.reanalyse_outdated()
    }

    /// Finishes analysis and any compaction that someone is owed, and closes the store.
    pub fn close(&self) -> Result<()> {
        if self.must_compact_soon()
            && let Err(error) = self.compact()
        {
            tracing::warn!(%error, "a deleted run's text is still on disk");
        }
        let _compacting = self.compacting.lock();
        self.settled().close()
    }
}

impl Sink for AnalysedStore {
    fn accept(&self, batch: Batch) -> std::result::Result<(), String> {
        self.ingest(batch).map_err(|error| error.to_string())?;
        Ok(())
    }

    fn turned_away(&self, records: usize, requests: usize) {
        self.metrics.count_turned_away(records, requests);
    }
}
