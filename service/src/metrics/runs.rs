//! Counts the outcomes, findings, tokens and cost of runs as they are analysed.
//!
//! Invariant: labels are bounded, whatever names the traces bring.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::atomic::AtomicU64;

use backtrail_domain::{FindingKind, Outcome, Summary, TraceId};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::register;

/// Further agents are counted as one.
const MAX_AGENTS: usize = 50;
const OTHER_AGENTS: &str = "other";
const MAX_AGENT_CHARS: usize = 60;
/// A run that grows again after this many others is counted anew.
const RUNS_REMEMBERED: usize = 20_000;

type Labels = Vec<(&'static str, String)>;

#[derive(Clone)]
pub(super) struct Families {
    outcomes: Family<Labels, Counter>,
    findings: Family<Labels, Counter>,
    tokens: Family<Labels, Counter>,
    cost_usd: Family<Labels, Counter<f64, AtomicU64>>,
}

impl Families {
    pub(super) fn register(registry: &mut Registry) -> Self {
        Self {
            outcomes: register(registry, "run_outcomes", "Runs that came to each outcome"),
            findings: register(registry, "findings", "Runs that got each kind of finding"),
            tokens: register(registry, "tokens", "Tokens of runs, by type"),
            cost_usd: register(
                registry,
                "cost_usd",
                "The known cost of runs, in US dollars",
            ),
        }
    }
}

pub(crate) struct RunCounters {
    families: Families,
    agents: HashSet<String>,
    recent: HashMap<TraceId, Counted>,
    older: HashMap<TraceId, Counted>,
}

/// What has been counted of a run, which is analysed again whenever it grows.
#[derive(Default)]
struct Counted {
    outcomes: Vec<Outcome>,
    kinds: Vec<FindingKind>,
    tokens: [u64; 2],
    cost_usd: f64,
}

impl RunCounters {
    pub(super) fn new(families: Families) -> Self {
        Self {
            families,
            agents: HashSet::new(),
            recent: HashMap::new(),
            older: HashMap::new(),
        }
    }

    pub(crate) fn count(&mut self, run: &Summary) {
        // Until its root span comes, a run may not have its agent's name.
        if !run.is_agent_run || run.parent.is_some() || run.outcome == Outcome::Running {
            return;
        }
        let agent = ("agent", self.label_of(&run.name));
        let with = |key, value: &str| vec![agent.clone(), (key, value.to_owned())];
        let mut counted = self.take(run.trace_id);

        if !counted.outcomes.contains(&run.outcome) {
            counted.outcomes.push(run.outcome);
            self.families
                .outcomes
                .get_or_create(&with("outcome", run.outcome.as_str()))
                .inc();
        }
        for finding in &run.findings {
            if !counted.kinds.contains(&finding.kind) {
                counted.kinds.push(finding.kind);
                self.families
                    .findings
                    .get_or_create(&with("kind", finding.kind.as_str()))
                    .inc();
            }
        }

        let tokens = [("input", run.input_tokens), ("output", run.output_tokens)];
        for ((kind, now), before) in tokens.into_iter().zip(&mut counted.tokens) {
            self.families
                .tokens
                .get_or_create(&with("type", kind))
                .inc_by(now.saturating_sub(*before));
            *before = now.max(*before);
        }
        let cost_usd = run
            .cost_usd
            .or(run.least_cost_usd)
            .unwrap_or_default()
            .max(counted.cost_usd);
        self.families
            .cost_usd
            .get_or_create(&vec![agent])
            .inc_by(cost_usd - counted.cost_usd);
        counted.cost_usd = cost_usd;

        self.recent.insert(run.trace_id, counted);
    }

    fn take(&mut self, id: TraceId) -> Counted {
        let counted = self.recent.remove(&id).or_else(|| self.older.remove(&id));
        if self.recent.len() >= RUNS_REMEMBERED {
            self.older = mem::take(&mut self.recent);
        }
        counted.unwrap_or_default()
    }

    /// The library writes a label's value as it is, so what would end the value is replaced.
    fn label_of(&mut self, agent: &str) -> String {
        let safe = |letter: char| {
            if letter.is_control() || matches!(letter, '"' | '\\') {
                '_'
            } else {
                letter
            }
        };
        let label: String = agent.chars().take(MAX_AGENT_CHARS).map(safe).collect();
        if self.agents.len() < MAX_AGENTS {
            self.agents.insert(label.clone());
        }
        if self.agents.contains(&label) {
            label
        } else {
            OTHER_AGENTS.to_owned()
        }
    }
}
