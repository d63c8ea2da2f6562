//! Two versions of an agent side by side.

use std::collections::BTreeMap;

use backtrail_domain::{Facet, FindingKind, GroupOrder, Outcome, RunQuery, text};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::error::{Error, Result};
use crate::problems::Problem;
use crate::service::Service;

const MAX_VERSIONS: usize = 200;

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TwoVersions {
    /// The earlier version. By default, the one that appeared before `b`
    pub a: Option<String>,
    /// The later version. By default, the one that appeared last
    pub b: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = VersionComparison)]
pub struct Comparison {
    pub a: VersionFigures,
    pub b: VersionFigures,
    /// Only the runs of these agents, which have both versions, are compared.
    pub agents: Vec<String>,
    /// Those whose share of the runs rose most come first.
    pub problems: Vec<ProblemChange>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct VersionFigures {
    pub version: String,
    pub runs: u64,
    /// The number of runs with each outcome.
    pub outcomes: BTreeMap<String, u64>,
    pub stalls: u64,
    pub mean_turns: f64,
    /// Of the runs whose cost is known.
    pub mean_cost_usd: Option<f64>,
    pub median_ms: u64,
    pub p95_ms: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ProblemChange {
    pub id: String,
    pub kind: FindingKind,
    pub title: String,
    pub runs_of_a: u64,
    pub runs_of_b: u64,
}

/// One line of a comparison, in words.
pub struct Row {
    pub label: String,
    pub a: String,
    pub b: String,
}

impl Service {
    /// The versions of the runs in `scope`, the one that appeared last first.
    pub fn versions(&self, scope: &RunQuery) -> Result<Vec<String>> {
        let mut groups = self.groups(
            &scope.clone().originals(),
            Facet::Version,
            GroupOrder::Latest,
            0..MAX_VERSIONS,
        )?;
        let first_runs = self.summaries(groups.iter().map(|group| group.first_run))?;
        groups.sort_by_key(|group| {
            std::cmp::Reverse(
                first_runs
                    .get(&group.first_run)
                    .map(|run| run.start_unix_ms),
            )
        });
        Ok(groups.into_iter().map(|group| group.name).collect())
    }

    pub fn compare_versions(&self, wanted: &TwoVersions, scope: &RunQuery) -> Result<Comparison> {
        if scope.asks_about_content() {
            return Err(Error::invalid(
                "versions cannot be compared by text or attribute",
                "leave those filters out",
            ));
        }
        let (a, b) = self.choose_versions(wanted, scope)?;
        let (a, b) = (&a, &b);
        let scope = &self.narrow_to_agents_with(b, scope)?;
        let scope = &self.narrow_to_agents_with(a, scope)?;
        let versions = self.versions(scope)?;

        let of = |version: &str| scope.clone().originals().with(Facet::Version, version);
        let mut comparison = Comparison {
            a: self.figures(a, &of(a), &versions)?,
            b: self.figures(b, &of(b), &versions)?,
            agents: scope.facets.get(&Facet::Agent).cloned().unwrap_or_default(),
            problems: self.problem_changes(&of(a), &of(b))?,
        };
        let rise = |change: &ProblemChange| {
            change.runs_of_b as f64 / comparison.b.runs as f64
                - change.runs_of_a as f64 / comparison.a.runs as f64
        };
        comparison
            .problems
            .sort_by(|x, y| rise(y).total_cmp(&rise(x)));
        Ok(comparison)
    }

    /// By default, the last version to appear that has one before it.
    fn choose_versions(&self, wanted: &TwoVersions, scope: &RunQuery) -> Result<(String, String)> {
        const MAX_TRIED: usize = 10;
        let candidates = match (&wanted.a, &wanted.b) {
            (Some(a), Some(b)) => return Ok((a.clone(), b.clone())),
            (_, Some(b)) => vec![b.clone()],
            (Some(a), None) => self.versions(&self.narrow_to_agents_with(a, scope)?)?,
            (None, None) => self.versions(scope)?,
        };

        for b in candidates
            .into_iter()
            .filter(|b| Some(b) != wanted.a.as_ref())
            .take(MAX_TRIED)
        {
            let versions = self.versions(&self.narrow_to_agents_with(&b, scope)?)?;
            let before_b = versions
                .into_iter()
                .skip_while(|version| *version != b)
                .nth(1);
            if let Some(a) = wanted.a.clone().or(before_b) {
                return Ok((a, b));
            }
        }
        Err(Error::not_found(
            "no agent here has such a version and an earlier one",
            "have the agent set `service.version`, as in OTEL_RESOURCE_ATTRIBUTES=service.version=1.4",
        ))
    }

    /// Narrows `scope` to the agents and services that have this version. Another agent's version
    /// numbers have nothing to do with theirs.
    fn narrow_to_agents_with(&self, version: &str, scope: &RunQuery) -> Result<RunQuery> {
        let of_version = scope.clone().originals().with(Facet::Version, version);
        let mut narrowed = scope.clone();
        for facet in [Facet::Agent, Facet::Service] {
            let groups = self.groups(&of_version, facet, GroupOrder::MostRuns, 0..MAX_VERSIONS)?;
            let mut names: Vec<_> = groups.into_iter().map(|group| group.name).collect();
            // A run also goes by the names of its sub-agents, which were not asked for.
            names.retain(|name| {
                scope
                    .facets
                    .get(&facet)
                    .is_none_or(|wanted| wanted.contains(name))
            });
            if !names.is_empty() {
                narrowed.facets.insert(facet, names);
            }
        }
        Ok(narrowed)
    }

    fn figures(&self, version: &str, query: &RunQuery, known: &[String]) -> Result<VersionFigures> {
        let total = self.overview(query)?.total;
        if total.runs == 0 {
            return Err(Error::not_found(
                format!(
                    "no run of the other version's agents has version {:?}",
                    text::clip(version, 80)
                ),
                format!("theirs are: {}", text::excerpt(&known.join(", "), 300)),
            ));
        }

        let outcomes = self.groups(
            query,
            Facet::Outcome,
            GroupOrder::MostRuns,
            0..Outcome::ALL.len(),
        )?;
        let priced = total.runs - total.unpriced;
        Ok(VersionFigures {
            version: version.to_owned(),
            runs: total.runs,
            outcomes: outcomes
                .into_iter()
                .map(|group| (group.name, group.tally.runs))
                .collect(),
            stalls: total.stalls,
            mean_turns: total.turns as f64 / total.runs as f64,
            mean_cost_usd: (priced > 0).then(|| total.cost_usd / priced as f64),
            median_ms: total.median_ms,
            p95_ms: total.p95_ms,
        })
    }

    fn problem_changes(&self, a: &RunQuery, b: &RunQuery) -> Result<Vec<ProblemChange>> {
        let mut changes = BTreeMap::new();
        for problem in self.commonest_problems(a)? {
            let change = changes
                .entry(problem.id.clone())
                .or_insert_with(|| ProblemChange::of(&problem));
            change.runs_of_a = problem.runs;
        }
        for problem in self.commonest_problems(b)? {
            let change = changes
                .entry(problem.id.clone())
                .or_insert_with(|| ProblemChange::of(&problem));
            change.runs_of_b = problem.runs;
        }
        Ok(changes.into_values().collect())
    }
}

impl ProblemChange {
    /// With no runs yet.
    fn of(problem: &Problem) -> Self {
        Self {
            id: problem.id.clone(),
            kind: problem.kind,
            title: problem.title.clone(),
            runs_of_a: 0,
            runs_of_b: 0,
        }
    }
}

impl VersionFigures {
    /// Some of its runs, as "40% (12)".
    pub fn share(&self, runs: u64) -> String {
        let percent = 100.0 * runs as f64 / self.runs as f64;
        match runs {
            0 => "0".to_owned(),
            _ if percent < 10.0 => format!("{percent:.1}% ({})", text::number(runs)),
            _ => format!("{percent:.0}% ({})", text::number(runs)),
        }
    }
}

impl Comparison {
    pub fn rows(&self) -> Vec<Row> {
        let row = |label: &str, value: &dyn Fn(&VersionFigures) -> String| Row {
            label: label.to_owned(),
            a: value(&self.a),
            b: value(&self.b),
        };
        let duration = |ms: u64| text::duration(ms.saturating_mul(1_000_000));

        let mut rows = vec![row("Runs", &|side| text::number(side.runs))];
        for outcome in Outcome::ALL.map(Outcome::as_str) {
            if self.a.outcomes.contains_key(outcome) || self.b.outcomes.contains_key(outcome) {
                let runs =
                    |side: &VersionFigures| side.outcomes.get(outcome).copied().unwrap_or_default();
                rows.push(row(
                    &format!("Outcome {}", outcome.replace('_', " ")),
                    &|side| side.share(runs(side)),
                ));
            }
        }
        rows.extend([
            row("Stalled", &|side| side.share(side.stalls)),
            row("Turns, mean", &|side| format!("{:.1}", side.mean_turns)),
            row("Cost, mean", &|side| text::money(side.mean_cost_usd)),
            row("Duration, median", &|side| duration(side.median_ms)),
            row("Duration, p95", &|side| duration(side.p95_ms)),
        ]);
        rows
    }
}
