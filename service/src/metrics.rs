//! The server's own metrics. Users' dashboards rely on their names.

mod runs;

use std::time::Duration;

use backtrail_domain::Stats;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use self::runs::Families;
pub(crate) use self::runs::RunCounters;
use crate::gateway::Counters;

const COMMIT_BUCKETS_SECONDS: [f64; 6] = [0.005, 0.01, 0.025, 0.1, 0.25, 1.0];

pub(crate) struct Metrics {
    registry: Registry,
    spans_received: Counter,
    logs_received: Counter,
    duplicates: Counter,
    records_rejected: Counter,
    exports_refused: Counter,
    runs: Gauge,
    spans: Gauge,
    store_bytes: Gauge,
    outbox_posts: Gauge,
    of_runs: Families,
    commit_seconds: Histogram,
    pub(crate) gateway: Counters,
}

/// One batch that was stored.
pub(crate) struct Commit {
    pub(crate) spans: usize,
    pub(crate) logs: usize,
    /// The spans and log records that were not stored already.
    pub(crate) new_records: usize,
    pub(crate) duration: Duration,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("backtrail");
        let commit_seconds = Histogram::new(COMMIT_BUCKETS_SECONDS);
        registry.register(
            "commit_seconds",
            "From a decoded export to its commit",
            commit_seconds.clone(),
        );

        // The library adds `_total` to the name of a counter.
        Self {
            spans_received: register(
                &mut registry,
                "spans_received",
                "Spans acknowledged, resent ones included",
            ),
            logs_received: register(
                &mut registry,
                "logs_received",
                "Log records acknowledged, resent ones included",
            ),
            duplicates: register(
                &mut registry,
                "duplicates",
                "Records that were stored already",
            ),
            records_rejected: register(
                &mut registry,
                "records_rejected",
                "Invalid records in accepted requests",
            ),
            exports_refused: register(
                &mut registry,
                "exports_refused",
                "Export requests answered with an error",
            ),
            runs: register(&mut registry, "runs", "Runs stored and analysed"),
            spans: register(&mut registry, "spans", "Spans of those runs"),
            store_bytes: register(&mut registry, "store_bytes", "Size of the store on disk"),
            outbox_posts: register(
                &mut registry,
                "outbox_posts",
                "Posts that wait to be delivered",
            ),
            of_runs: Families::register(&mut registry),
            gateway: Counters {
                calls: register(
                    &mut registry,
                    "gateway_calls",
                    "Model calls that the gateway took for a run",
                ),
                unrecorded: register(
                    &mut registry,
                    "gateway_calls_unrecorded",
                    "Model calls that passed but could not be stored",
                ),
                past_cap: register(
                    &mut registry,
                    "gateway_calls_past_cap",
                    "Model calls refused or reported at a cap",
                ),
            },
            commit_seconds,
            registry,
        }
    }

    pub(crate) fn count_commit(&self, commit: &Commit) {
        let duplicates = commit.spans + commit.logs - commit.new_records;
        self.spans_received.inc_by(commit.spans as u64);
        self.logs_received.inc_by(commit.logs as u64);
        self.duplicates.inc_by(duplicates as u64);
        self.commit_seconds.observe(commit.duration.as_secs_f64());
    }

    pub(crate) fn count_turned_away(&self, records: usize, requests: usize) {
        self.records_rejected.inc_by(records as u64);
        self.exports_refused.inc_by(requests as u64);
    }

    pub(crate) fn run_counters(&self) -> RunCounters {
        RunCounters::new(self.of_runs.clone())
    }

    pub(crate) fn render(
        &self,
        stats: Option<Stats>,
        store_bytes: u64,
        outbox_posts: usize,
    ) -> String {
        self.outbox_posts.set(outbox_posts as i64);
        if let Some(stats) = stats {
            self.runs.set(stats.runs as i64);
            self.spans.set(stats.spans as i64);
        }
        self.store_bytes.set(store_bytes as i64);

        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}
