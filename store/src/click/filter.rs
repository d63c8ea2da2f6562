//! Turns a query's filters into a condition on the `runs` table.
//!
//! The filters on content (`text` and `attribute`) need the blocks, so `scan` applies those.

use backtrail_domain::{Facet, Label, RunQuery};

use super::client::{Client, Statement, any_of, stored_id};
use super::placements;
use super::runs::RUNS;
use crate::error::Result;

/// The column that holds a run's names for a facet.
pub(super) fn column_of(facet: Facet) -> &'static str {
    match facet {
        Facet::Outcome => "outcomes",
        Facet::Finding => "findings",
        Facet::Problem => "problems",
        Facet::Failure => "failures",
        Facet::Agent => "agents",
        Facet::Model => "models",
        Facet::Tool => "tools",
        Facet::FailedTool => "failed_tools",
        Facet::Service => "services",
        Facet::Version => "agent_versions",
        Facet::Environment => "environments",
        Facet::UserId => "user_ids",
        Facet::Conversation => "conversations",
        Facet::Origin => "origins",
    }
}

pub(super) struct RunFilter<'a> {
    /// It has the parameters of [`Self::runs`].
    pub(super) statement: Statement<'a>,
    clauses: Vec<String>,
}

impl<'a> RunFilter<'a> {
    pub(super) fn new(client: &'a Client, query: &RunQuery) -> Result<Self> {
        let mut filter = Self {
            statement: client.statement(),
            clauses: vec![RUNS.to_owned()],
        };

        for (facet, names) in &query.facets {
            filter.require_any_name(column_of(*facet), names);
        }
        if let Some(parent) = query.parent {
            filter.require(format!("parent = toUInt128('{}')", stored_id(parent)));
        }
        if let Some(ids) = &query.ids {
            filter.require_key_in(&placements::run_keys(client, ids)?);
        }
        if !query.labels.is_empty() {
            let conditions: Vec<_> = query
                .labels
                .iter()
                .map(|label| has_label(*label).to_owned())
                .collect();
            filter.require(format!(
                "id IN (SELECT id FROM labels FINAL WHERE {})",
                any_of(&conditions)
            ));
        }
        if !query.all_traces {
            filter.require("is_agent_run");
        }
        if query.without_replays {
            filter.require("NOT has(origins, 'replay')");
        }
        if let Some(stalled) = query.stalled {
            filter.require(format!("stalled = {stalled}"));
        }
        if let Some(has_findings) = query.has_findings {
            filter.require(format!("notEmpty(findings) = {has_findings}"));
        }
        if let Some(since_ms) = query.since_ms {
            filter.require(format!("start_ms >= {since_ms}"));
        }
        if let Some(until_ms) = query.until_ms {
            filter.require(format!("start_ms < {until_ms}"));
        }
        Ok(filter)
    }

    /// The rows that pass, to follow `FROM`. A query can go on with `AND`.
    pub(super) fn runs(&self) -> String {
        self.clauses.join(" AND ")
    }

    /// Adds a clause, which must hold none of the user's text.
    pub(super) fn require(&mut self, clause: impl Into<String>) {
        self.clauses.push(clause.into());
    }

    pub(super) fn require_key_in(&mut self, keys: &[u64]) {
        let clause = self.statement.is_in("key", keys);
        self.require(clause);
    }

    fn require_any_name(&mut self, column: &str, names: &[String]) {
        let mut choices = Vec::new();
        for name in names {
            if name.is_empty() {
                choices.push(format!("empty({column})"));
            } else {
                choices.push(format!("has({column}, {})", self.statement.text(name)));
            }
        }
        self.require(any_of(&choices));
    }
}

/// A condition on the `labels` table.
fn has_label(label: Label) -> &'static str {
    match label {
        Label::Pinned => "(kind = 'pin' AND value IS NOT NULL)",
        Label::Noted => "(kind = 'note' AND JSONExtractString(value, 'text') <> '')",
        Label::Good => "(kind = 'note' AND JSONExtractString(value, 'mark') = 'good')",
        Label::Bad => "(kind = 'note' AND JSONExtractString(value, 'mark') = 'bad')",
    }
}
