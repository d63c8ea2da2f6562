//! Findings of many runs that share a cause.
//!
//! Invariant: a problem is worked out from the stored runs whenever it is asked for. Only what people
//! decided about it is kept, so it can never disagree with the runs.

mod status;

use std::collections::HashMap;

use backtrail_domain::{
    Cause, Facet, Finding, FindingKind, GroupOrder, RunQuery, Sightings, Summary, TraceId,
    bucket_width_ms, is_clock_time, text,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub(crate) use self::status::Decision;
pub use self::status::{Status, Triage};
use crate::error::{Error, Result};
use crate::query::Parameter;
use crate::service::Service;

const MAX_LISTED: usize = 500;
const MAX_EXAMPLES: usize = 10;
const MAX_NAMES_COUNTED: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub id: String,
    /// That of its findings.
    pub kind: FindingKind,
    pub title: String,
    pub status: Status,
    /// How many runs have it.
    pub runs: u64,
    /// When the first of them started, in RFC 3339.
    pub first_seen: String,
    pub last_seen: String,
    pub first_seen_unix_ms: u64,
    pub last_seen_unix_ms: u64,
    pub versions: Vec<String>,
    /// How many distinct users it hit.
    pub users: u64,
    /// What its findings wasted, as far as that is known.
    pub wasted_usd: f64,
    /// The start of each period in which it was seen, with the number of runs.
    pub trend: Vec<(u64, u64)>,
    pub latest_run: TraceId,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Problems {
    /// Most runs first, and at most 500.
    pub problems: Vec<Problem>,
    /// How many there are.
    pub total: usize,
    /// The length of a trend's periods.
    pub bucket_ms: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ProblemDetail {
    pub problem: Problem,
    pub bucket_ms: u64,
    /// As the latest run has it.
    pub finding: Finding,
    /// The newest runs.
    pub examples: Vec<Summary>,
    /// The commonest, each with its number of runs.
    pub by_version: Vec<(String, u64)>,
    pub by_environment: Vec<(String, u64)>,
    pub by_user: Vec<(String, u64)>,
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ProblemFilter {
    /// open, regressed, resolved or muted; unresolved for the first two; all by default
    pub status: Option<String>,
}

impl ProblemFilter {
    fn statuses(&self) -> Result<Vec<Status>> {
        match self.status.as_deref() {
            None | Some("all") => Ok(vec![
                Status::Open,
                Status::Regressed,
                Status::Resolved,
                Status::Muted,
            ]),
            Some("unresolved") => Ok(vec![Status::Open, Status::Regressed]),
            Some(_) => {
                let expected = "open, regressed, resolved, muted, unresolved or all";
                Ok(Vec::from_iter(
                    Parameter::new("status", &self.status).parse(expected)?,
                ))
            }
        }
    }
}

impl ProblemDetail {
    /// The run to make a test of: the newest that can be replayed.
    pub fn run_to_test(&self) -> Option<&Summary> {
        self.examples.iter().find(|run| run.replay.possible)
    }
}

impl Service {
    /// The problems of the runs in `scope`, with figures for those runs alone.
    pub fn problems(&self, scope: &RunQuery, wanted: &ProblemFilter) -> Result<Problems> {
        let wanted = wanted.statuses()?;
        let statuses = self.statuses()?;
        let status_of = |id: &str| statuses.get(id).copied().unwrap_or(Status::Open);
        // A run that is wanted for one problem may have others.
        let named = scope.facets.get(&Facet::Problem);

        let mut sighted = self.runs.settled().sightings(scope)?;
        sighted.retain(|seen| named.is_none_or(|ids| ids.contains(&seen.problem_id)));
        sighted.retain(|seen| wanted.contains(&status_of(&seen.problem_id)));
        let total = sighted.len();
        sighted.truncate(MAX_LISTED);

        let bucket_ms = bucket_ms_for(&sighted);
        let mut trends = self.trends(scope, bucket_ms)?;
        let mut problems = self.described(sighted)?;
        for problem in &mut problems {
            problem.status = status_of(&problem.id);
            problem.trend = trends.remove(&problem.id).unwrap_or_default();
        }
        Ok(Problems {
            problems,
            total,
            bucket_ms,
        })
    }

    /// Without their statuses and trends, which take further queries.
    pub(crate) fn commonest_problems(&self, scope: &RunQuery) -> Result<Vec<Problem>> {
        let mut sighted = self.runs.settled().sightings(scope)?;
        sighted.truncate(MAX_LISTED);
        self.described(sighted)
    }

    /// The problem that an id, or the start of one, names.
    pub fn problem(&self, name: &str, scope: &RunQuery) -> Result<ProblemDetail> {
        let id = self.resolve_problem(name)?;
        let mut query = scope.clone().with(Facet::Problem, &id);
        query.limit = MAX_EXAMPLES;

        let mut listed = self.problems(&query, &ProblemFilter::default())?;
        let examples = self.list(&query)?.runs;
        let finding = examples
            .first()
            .and_then(|run| finding_of(run, &id))
            .cloned();
        let (Some(problem), Some(finding)) = (listed.problems.pop(), finding) else {
            return Err(Error::not_found(
                "no run that passes the filters has this problem",
                "leave them out",
            ));
        };

        let commonest = |facet| -> Result<Vec<(String, u64)>> {
            let groups = self.groups(&query, facet, GroupOrder::MostRuns, 0..MAX_NAMES_COUNTED)?;
            Ok(groups
                .into_iter()
                .map(|group| (group.name, group.tally.runs))
                .collect())
        };
        Ok(ProblemDetail {
            problem,
            bucket_ms: listed.bucket_ms,
            finding,
            examples,
            by_version: commonest(Facet::Version)?,
            by_environment: commonest(Facet::Environment)?,
            by_user: commonest(Facet::UserId)?,
        })
    }

    fn resolve_problem(&self, name: &str) -> Result<String> {
        let name = name.rsplit('/').next().unwrap_or_default().to_lowercase();
        let mut sighted = self.runs.settled().sightings(&RunQuery::newest(0))?;
        sighted.retain(|seen| !name.is_empty() && seen.problem_id.starts_with(&name));
        match sighted.as_slice() {
            [seen] => Ok(seen.problem_id.clone()),
            [] => Err(Error::not_found(
                format!("no problem is named {:?}", text::clip(&name, 80)),
                "give a problem's id or a prefix of it; `backtrail problems` lists them",
            )),
            _ => Err(Error::invalid(
                format!("{name} starts several ids"),
                "give more digits",
            )),
        }
    }

    fn trends(&self, scope: &RunQuery, bucket_ms: u64) -> Result<HashMap<String, Vec<(u64, u64)>>> {
        let mut trends: HashMap<_, Vec<_>> = HashMap::new();
        for point in self.runs.store().trends(scope, bucket_ms)? {
            if is_clock_time(point.start_ms) {
                trends
                    .entry(point.problem_id)
                    .or_default()
                    .push((point.start_ms, point.runs));
            }
        }
        Ok(trends)
    }

    /// Each as an open problem with no trend. Its title comes from its latest run.
    pub(crate) fn described(&self, sighted: Vec<Sightings>) -> Result<Vec<Problem>> {
        let runs = self.summaries(sighted.iter().map(|seen| seen.latest_run))?;
        let problems = sighted.into_iter().filter_map(|seen| {
            let run = runs.get(&seen.latest_run)?;
            let cause = Cause::of(run, finding_of(run, &seen.problem_id)?);
            Some(Problem {
                id: seen.problem_id,
                kind: cause.kind,
                title: cause.title,
                status: Status::Open,
                runs: seen.runs,
                first_seen: rfc_3339(seen.first_ms),
                last_seen: rfc_3339(seen.latest_ms),
                first_seen_unix_ms: seen.first_ms,
                last_seen_unix_ms: seen.latest_ms,
                versions: seen.versions,
                users: seen.users,
                wasted_usd: seen.wasted_usd,
                trend: Vec::new(),
                latest_run: seen.latest_run,
            })
        });
        Ok(problems.collect())
    }
}

fn finding_of<'a>(run: &'a Summary, problem_id: &str) -> Option<&'a Finding> {
    run.findings
        .iter()
        .find(|finding| Cause::of(run, finding).problem_id == problem_id)
}

/// One width for all, so that their trends can be compared.
fn bucket_ms_for(sighted: &[Sightings]) -> u64 {
    let times = sighted
        .iter()
        .flat_map(|seen| [seen.first_ms, seen.latest_ms])
        .filter(|ms| is_clock_time(*ms));
    let earliest_ms = times.clone().min().unwrap_or_default();
    bucket_width_ms(times.max().unwrap_or_default() - earliest_ms)
}

/// Always with milliseconds, so that two times compare as text.
fn rfc_3339(unix_ms: u64) -> String {
    let time = jiff::Timestamp::from_millisecond(unix_ms as i64).unwrap_or_default();
    format!("{time:.3}")
}
