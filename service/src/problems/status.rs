//! Resolving and muting problems, and telling when a resolved one is back.

use std::collections::HashMap;

use backtrail_domain::RunQuery;
use backtrail_store::Shelf;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use super::Problem;
use crate::clock::now_ns;
use crate::error::Result;
use crate::service::Service;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = ProblemStatus)]
pub enum Status {
    Open,
    /// A run that started after it was resolved has it.
    Regressed,
    Resolved,
    /// It sends no alert.
    Muted,
}

/// A status that a person can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Triage {
    Open,
    Resolved,
    Muted,
}

/// This JSON is stored.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(crate) enum Decision {
    Resolved { at_ms: u64 },
    Muted,
}

impl Decision {
    /// `last_seen_ms` is the start of the problem's latest run.
    pub(crate) fn status(self, last_seen_ms: u64) -> Status {
        match self {
            Self::Muted => Status::Muted,
            Self::Resolved { at_ms } if last_seen_ms > at_ms => Status::Regressed,
            Self::Resolved { .. } => Status::Resolved,
        }
    }
}

impl Service {
    pub fn triage(&self, name: &str, triage: Triage) -> Result<Problem> {
        let mut problem = self.problem(name, &RunQuery::newest(0))?.problem;
        let decision = match triage {
            Triage::Open => None,
            Triage::Muted => Some(Decision::Muted),
            // A sender whose clock is ahead must not make it regress at once.
            Triage::Resolved => Some(Decision::Resolved {
                at_ms: problem.last_seen_unix_ms.max(now_ns() / 1_000_000),
            }),
        };

        let stored = decision.map(|decision| serde_json::json!(decision).to_string());
        self.runs
            .store()
            .set_entry(Shelf::Problems, &problem.id, stored.as_deref())?;
        self.runs.announce_change(&[]);
        problem.status = decision.map_or(Status::Open, |decision| {
            decision.status(problem.last_seen_unix_ms)
        });
        Ok(problem)
    }

    /// By the problem's id.
    pub(crate) fn decisions(&self) -> Result<HashMap<String, Decision>> {
        let entries = self.runs.store().entries(Shelf::Problems)?.into_iter();
        Ok(entries
            .filter_map(|(id, stored)| Some((id, serde_json::from_str(&stored).ok()?)))
            .collect())
    }

    /// Of the problems that are not simply open. These go by all runs, whatever a list is narrowed to.
    pub(super) fn statuses(&self) -> Result<HashMap<String, Status>> {
        let decisions = self.decisions()?;
        if decisions.is_empty() {
            return Ok(HashMap::new());
        }

        let mut statuses = HashMap::new();
        for seen in self.runs.settled().sightings(&RunQuery::newest(0))? {
            if let Some(decision) = decisions.get(&seen.problem_id) {
                statuses.insert(seen.problem_id, decision.status(seen.latest_ms));
            }
        }
        Ok(statuses)
    }
}
