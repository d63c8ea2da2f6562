//! Turns a query's filters into a condition on the `runs` table.
//!
//! The filters on content (`text` and `attribute`) need the blocks, so `scan` applies those.

use backtrail_domain::{Facet, Label, RunQuery};
use duckdb::{Params, params_from_iter};

use super::name_list;
use super::sql::id_in;

/// Where the `runs` table has a facet's names.
pub(super) enum Column {
    /// An expression that gives one name, or null.
    Single(&'static str),
    /// See [`name_list`].
    List(&'static str),
}

impl Column {
    pub(super) fn of(facet: Facet) -> Self {
        match facet {
            Facet::Outcome => Self::Single("outcome"),
            Facet::Finding => Self::List("findings"),
            Facet::Problem => Self::List("problems"),
            Facet::Failure => Self::Single("failure"),
            Facet::Agent => Self::List("agents"),
            Facet::Model => Self::List("models"),
            Facet::Tool => Self::List("tools"),
            Facet::FailedTool => Self::List("failed_tools"),
            Facet::Service => Self::Single("service"),
            Facet::Version => Self::Single("agent_version"),
            Facet::Environment => Self::Single("environment"),
            Facet::UserId => Self::Single("user_id"),
            Facet::Conversation => Self::Single("conversation"),
            Facet::Origin => Self::Single(
                "CASE WHEN parent IS NULL THEN 'original' WHEN is_replay THEN 'replay' ELSE 'fork' END",
            ),
        }
    }
}

pub(super) struct RunFilter {
    clauses: Vec<String>,
    parameters: Vec<String>,
}

impl RunFilter {
    pub(super) fn new(query: &RunQuery) -> Self {
        let mut filter = Self {
            clauses: Vec::new(),
            parameters: Vec::new(),
        };

        for (facet, names) in &query.facets {
            filter.require_any_name(&Column::of(*facet), names);
        }
        if let Some(parent) = query.parent {
            filter.require(format!("parent = '{parent}'"));
        }
        if let Some(ids) = &query.ids {
            filter.require(id_in(ids));
        }
        if !query.labels.is_empty() {
            let conditions: Vec<_> = query.labels.iter().map(|label| has_label(*label)).collect();
            filter.require(format!(
                "id IN (SELECT id FROM labels WHERE {})",
                conditions.join(" OR ")
            ));
        }
        if !query.all_traces {
            filter.require("is_agent_run");
        }
        if query.without_replays {
            filter.require("NOT is_replay");
        }
        if let Some(stalled) = query.stalled {
            filter.require(format!("stalled = {stalled}"));
        }
        if let Some(has_findings) = query.has_findings {
            // An empty list is one separator.
            filter.require(format!("(strlen(findings) > 1) = {has_findings}"));
        }
        if let Some(since_ms) = query.since_ms {
            filter.require(format!("start_ms >= {since_ms}"));
        }
        if let Some(until_ms) = query.until_ms {
            filter.require(format!("start_ms < {until_ms}"));
        }
        filter
    }

    pub(super) fn condition(&self) -> String {
        if self.clauses.is_empty() {
            return "true".to_owned();
        }
        self.clauses.join(" AND ")
    }

    /// The values for the condition's placeholders.
    pub(super) fn parameters(&self) -> impl Params {
        params_from_iter(&self.parameters)
    }

    /// Adds a clause, which must hold none of the user's text.
    pub(super) fn require(&mut self, clause: impl Into<String>) {
        self.clauses.push(clause.into());
    }

    fn require_any_name(&mut self, column: &Column, names: &[String]) {
        let mut choices = vec!["false".to_owned()];
        for name in names {
            match column {
                Column::Single(column) if name.is_empty() => {
                    choices.push(format!("({column}) IS NULL"))
                }
                Column::List(column) if name.is_empty() => {
                    choices.push(format!("strlen({column}) <= 1"))
                }
                Column::Single(column) => {
                    choices.push(format!("({column}) = ?"));
                    self.parameters.push(name.clone());
                }
                Column::List(column) => {
                    choices.push(format!("contains({column}, ?)"));
                    self.parameters.push(name_list::join([name]));
                }
            }
        }
        self.require(format!("({})", choices.join(" OR ")));
    }
}

/// A condition on the `labels` table. A note is JSON, in which its text's own quotes are escaped.
fn has_label(label: Label) -> &'static str {
    match label {
        Label::Pinned => "kind = 'pin'",
        Label::Noted => r#"(kind = 'note' AND NOT contains(value, '"text":""'))"#,
        Label::Good => r#"(kind = 'note' AND contains(value, '"mark":"good"'))"#,
        Label::Bad => r#"(kind = 'note' AND contains(value, '"mark":"bad"'))"#,
    }
}
