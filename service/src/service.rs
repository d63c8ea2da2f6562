//! An open store with its journals: finding, listing, pinning and deleting runs.
//!
//! The other use cases add their methods to [`Service`] in modules of their own. All calls block.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use backtrail_analysis::Recording;
use backtrail_collector::Sink;
use backtrail_domain::{Overview, Page, RunQuery, Stats, Summary, Trace, TraceId, text};
use backtrail_harness_lite::{Destination, Harness};
use backtrail_store::SqlLimits;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, broadcast};
use utoipa::ToSchema;

use crate::analysed_store::AnalysedStore;
use crate::error::{Error, ErrorKind, Result};
use crate::operator::{ConfiguredOperator, Operator};
use crate::run_name;

/// The name under which journals note what they have sent to the store beside them.
pub(crate) const OWN_STORE: &str = "store";
const MAX_HEAVY_WORK: usize = 2;

pub struct Service {
    pub(crate) runs: Arc<AnalysedStore>,
    /// Holds the journals of local runs, and sends their spans to `runs`.
    pub(crate) harness: Harness,
    pub(crate) operator: Arc<dyn Operator>,
    pub(crate) sql_limits: SqlLimits,
    /// `None` for a copy of a store.
    pub(crate) data_folder: Option<PathBuf>,
    heavy_work: Arc<Semaphore>,
}

/// Leave to run SQL, an import or a backup. Each takes much memory, so few run at once.
pub struct HeavyWork {
    _permit: OwnedSemaphorePermit,
}

/// A page of runs, as the API and `--json` give it.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Runs)]
pub struct RunPage {
    pub runs: Vec<Summary>,
    /// The `cursor` for the next page, if there is one.
    pub next: Option<String>,
}

impl From<Page> for RunPage {
    fn from(page: Page) -> Self {
        Self {
            runs: page.runs,
            next: page.next.map(|cursor| cursor.to_string()),
        }
    }
}

impl Service {
    pub(crate) fn new(runs: Arc<AnalysedStore>, journals: Harness, sql_limits: SqlLimits) -> Self {
        let sink = runs.clone();
        let own_store = Destination::custom(OWN_STORE, move |body| {
            sink.ingest_protobuf(body).map_err(|error| error.cause)
        });

        Self {
            runs,
            harness: journals.export_to(own_store),
            operator: Arc::new(ConfiguredOperator::default()),
            sql_limits,
            data_folder: None,
            heavy_work: Arc::new(Semaphore::new(MAX_HEAVY_WORK)),
        }
    }

    /// Without an operator, the service calls no model and drives no agent.
    pub fn with_operator(mut self, operator: impl Operator + 'static) -> Self {
        self.operator = Arc::new(operator);
        self
    }

    /// For the commands that pages show.
    pub fn data_folder(&self) -> Option<&Path> {
        self.data_folder.as_deref()
    }

    /// Where the OTLP receivers hand their records.
    pub fn sink(&self) -> Arc<dyn Sink> {
        self.runs.clone()
    }

    /// The run that an id, a unique prefix, `last` or a page's URL names.
    pub fn resolve(&self, name: &str) -> Result<TraceId> {
        let name = run_name::bare(name);
        if name == run_name::LAST {
            return self.last_run();
        }
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(no_such_run(name));
        }

        match self.runs.settled().find(name)?.as_slice() {
            [] => Err(no_such_run(name)),
            [id] => Ok(*id),
            several => {
                let ids: Vec<_> = several.iter().map(ToString::to_string).collect();
                let cause = format!("{name} starts several ids: {}", ids.join(", "));
                Err(Error::invalid(cause, "give more digits"))
            }
        }
    }

    fn last_run(&self) -> Result<TraceId> {
        let mut query = RunQuery::newest(1);
        query.without_replays = true;
        match self.list(&query)?.runs.first() {
            Some(run) => Ok(run.trace_id),
            None => Err(Error::not_found(
                "there are no runs yet",
                "send traces to the server, or use `backtrail import`",
            )),
        }
    }

    pub fn summary(&self, name: &str) -> Result<Summary> {
        let id = self.resolve(name)?;
        self.find_summary(id)?.ok_or_else(|| no_such_run(name))
    }

    /// For following a link to a run that may have been deleted, or never stored here.
    pub fn find_summary(&self, id: TraceId) -> Result<Option<Summary>> {
        Ok(self.runs.store().run(id)?)
    }

    /// A run with its steps and spans.
    pub fn recording(&self, name: &str) -> Result<Arc<Recording>> {
        let id = name.parse().or_else(|_| self.resolve(name))?;
        self.runs.recording(id)?.ok_or_else(|| no_such_run(name))
    }

    /// A run's records, as they were stored.
    pub(crate) fn trace(&self, id: TraceId) -> Result<Trace> {
        let trace = self.runs.store().trace(id)?;
        trace.ok_or_else(|| no_such_run(&id.to_string()))
    }

    /// A run's records in the store's own compact form, for a command to unpack.
    pub fn packed_trace(&self, name: &str) -> Result<Vec<u8>> {
        let id = name.parse().or_else(|_| self.resolve(name))?;
        self.runs
            .store()
            .packed(id)?
            .ok_or_else(|| no_such_run(name))
    }

    pub fn list(&self, query: &RunQuery) -> Result<Page> {
        Ok(self.runs.settled().runs(query)?)
    }

    pub fn overview(&self, query: &RunQuery) -> Result<Overview> {
        Ok(self.runs.settled().overview(query)?)
    }

    pub fn stats(&self) -> Result<Stats> {
        Ok(self.runs.settled().stats()?)
    }

    /// Fails while records would be refused.
    pub fn check_health(&self) -> Result<()> {
        Ok(self.runs.store().check_room()?)
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> Result<String> {
        Ok(self.runs.metrics())
    }

    /// Tells of the runs whose summaries have just changed.
    pub fn subscribe(&self) -> broadcast::Receiver<Arc<[TraceId]>> {
        self.runs.subscribe()
    }

    pub fn set_pinned(&self, name: &str, pinned: bool) -> Result<TraceId> {
        let id = self.resolve(name)?;
        self.runs.store().pin(id, pinned)?;
        Ok(id)
    }

    pub fn is_pinned(&self, id: TraceId) -> Result<bool> {
        Ok(self.runs.store().is_pinned(id)?)
    }

    /// Removes a run and its journal for good.
    pub fn delete(&self, name: &str) -> Result<TraceId> {
        let id = self.resolve(name)?;

        // Its journal is all that keeps an unfinished run from doing its effects again.
        let journal = self.harness.state(id);
        if journal.is_ok_and(|state| !state.pending().is_empty()) {
            return Err(Error::conflict(
                "a call of this run still waits for a person",
                "approve, deny or reconcile it first",
            ));
        }

        self.harness.delete(id)?;
        self.runs.delete(id)?;
        Ok(id)
    }

    /// A consistent copy of the database. It is on the disk for as long as the folder is kept.
    ///
    /// With a `scope`, it may lack the runs that do not pass it.
    pub fn temporary_backup(&self, scope: Option<&RunQuery>) -> Result<(File, tempfile::TempDir)> {
        let _heavy_work = self.begin_heavy_work()?;
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("copy.duckdb");
        let store = self.runs.settled();
        match store.peers().zip(scope) {
            Some((peers, scope)) => peers.back_up_within(scope, &path)?,
            None => store.back_up(&path)?,
        }
        Ok((File::open(&path)?, folder))
    }

    pub fn begin_heavy_work(&self) -> Result<HeavyWork> {
        match self.heavy_work.clone().try_acquire_owned() {
            Ok(permit) => Ok(HeavyWork { _permit: permit }),
            Err(_) => Err(Error::new(
                ErrorKind::Unavailable,
                "the server is busy with other large requests",
                "try again shortly",
            )),
        }
    }

    /// Finishes analysis and closes the store.
    pub fn close(&self) -> Result<()> {
        Ok(self.runs.close()?)
    }
}

/// Runs a use case for async code, on a thread that may block. A panic becomes an error.
pub async fn run_blocking<T: Send + 'static>(
    use_case: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let joined = tokio::task::spawn_blocking(use_case).await;
    joined.unwrap_or_else(|_| Err(Error::panicked()))
}

fn no_such_run(name: &str) -> Error {
    Error::not_found(
        format!("no run is named {:?}", text::clip(name, 80)),
        "give a run's id, a prefix of it, or `last`; `backtrail runs` lists them",
    )
}
