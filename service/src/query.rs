//! Which runs are wanted, as URLs, commands and MCP tools say it.
//!
//! The values stay text until they are checked here, so that a wrong one gets the same error,
//! naming the parameter and what it takes, whichever way it came.

use std::collections::BTreeMap;
use std::str::FromStr;

use backtrail_domain::{Facet, FindingKind, Json, Label, ORIGINAL, Outcome, RunQuery, text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::IntoParams;

use crate::error::{Error, Result};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 10_000;
const TIME_FORMATS: &str = "an age such as 15m, 24h or 7d, a date such as 2026-03-01, \
    an RFC 3339 time, or Unix milliseconds";

/// The parameters that can be given more than once.
pub const REPEATABLE: [&str; 14] = [
    "outcome",
    "finding",
    "problem",
    "agent",
    "model",
    "tool",
    "failed_tool",
    "service",
    "version",
    "environment",
    "user_id",
    "origin",
    "label",
    "attribute",
];

/// Every filter that is set must hold. Of a filter's several values one is enough, but for `attribute`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct RunFilter {
    /// Text that the run's content holds, in any case
    pub q: Option<String>,
    /// An outcome
    pub outcome: Vec<String>,
    /// A kind of finding, or any, none or stall
    pub finding: Vec<String>,
    /// A problem's id
    pub problem: Vec<String>,
    /// true or false
    pub stalled: Option<String>,
    /// An agent's name
    pub agent: Vec<String>,
    /// A model's name
    pub model: Vec<String>,
    /// A tool that was called
    pub tool: Vec<String>,
    /// A tool that failed
    pub failed_tool: Vec<String>,
    /// The service.name
    pub service: Vec<String>,
    /// The agent's version
    pub version: Vec<String>,
    /// Where it ran, such as production
    pub environment: Vec<String>,
    /// The user whom it served
    pub user_id: Vec<String>,
    /// original, replay or fork
    pub origin: Vec<String>,
    /// pinned, noted, good or bad
    pub label: Vec<String>,
    /// A conversation id
    pub conversation: Option<String>,
    /// KEY=VALUE on some span or resource. All must hold
    pub attribute: Vec<String>,
    /// A failure, as the overview words it
    pub failure: Option<String>,
    /// The run whose replays and forks are wanted
    pub parent: Option<String>,
    /// An age such as 24h, a date, an RFC 3339 time or Unix milliseconds
    pub since: Option<String>,
    /// As since
    pub until: Option<String>,
    /// true also lists traces with no GenAI span
    pub all: Option<String>,
    /// false leaves replays out
    pub replays: Option<String>,
}

/// The order of a list of runs, and which page of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// Runs on a page
    pub limit: Option<String>,
    /// The `next` of the page before
    pub cursor: Option<String>,
    /// start, duration, tokens, cost or turns
    pub sort: Option<String>,
    /// desc or asc
    pub order: Option<String>,
}

impl RunFilter {
    /// The first page of the runs that pass, newest first.
    pub fn to_query(&self) -> Result<RunQuery> {
        let mut query = RunQuery::newest(DEFAULT_PAGE_SIZE);

        query.text = Parameter::new("q", &self.q).text();
        query.stalled = Parameter::new("stalled", &self.stalled).flag()?;
        self.filter_by_name(&mut query)?;
        self.filter_by_finding(&mut query)?;

        query.labels = each("label", &self.label, |label| {
            label.parse::<Label>("pinned, noted, good or bad")
        })?;
        query.attributes = each("attribute", &self.attribute, Parameter::key_and_value)?;
        query.parent = Parameter::new("parent", &self.parent).parse("a whole trace id")?;
        query.since_ms = Parameter::new("since", &self.since).read(TIME_FORMATS, unix_ms)?;
        query.until_ms = Parameter::new("until", &self.until).read(TIME_FORMATS, unix_ms)?;
        query.all_traces = Parameter::new("all", &self.all).flag()? == Some(true);
        query.without_replays = Parameter::new("replays", &self.replays).flag()? == Some(false);
        Ok(query)
    }

    fn filter_by_name(&self, query: &mut RunQuery) -> Result<()> {
        let outcomes = Outcome::ALL.map(Outcome::as_str);
        let models = self
            .model
            .iter()
            .map(|name| backtrail_analysis::plain_model_name(name));
        let names = [
            (
                Facet::Outcome,
                each("outcome", &self.outcome, |outcome| {
                    outcome.one_of(&outcomes)
                })?,
            ),
            (
                Facet::Origin,
                each("origin", &self.origin, |origin| {
                    origin.one_of(&[ORIGINAL, "replay", "fork"])
                })?,
            ),
            (Facet::Problem, self.problem.clone()),
            (Facet::Agent, self.agent.clone()),
            (Facet::Model, models.collect()),
            (Facet::Tool, self.tool.clone()),
            (Facet::FailedTool, self.failed_tool.clone()),
            (Facet::Service, self.service.clone()),
            (Facet::Version, self.version.clone()),
            (Facet::Environment, self.environment.clone()),
            (Facet::UserId, self.user_id.clone()),
            (
                Facet::Conversation,
                Vec::from_iter(self.conversation.clone()),
            ),
            (Facet::Failure, Vec::from_iter(self.failure.clone())),
        ];
        for (facet, mut names) in names {
            names.retain(|name| !name.is_empty());
            if !names.is_empty() {
                query.facets.insert(facet, names);
            }
        }
        Ok(())
    }

    fn filter_by_finding(&self, query: &mut RunQuery) -> Result<()> {
        let all_kinds = FindingKind::all();
        let mut choices = vec!["any", "none", "stall"];
        choices.extend(all_kinds.iter().map(|kind| kind.as_str()));
        let chosen = each("finding", &self.finding, |finding| finding.one_of(&choices))?;
        if chosen == ["any"] {
            query.has_findings = Some(true);
            return Ok(());
        }

        let is_chosen = |choice: &str| chosen.iter().any(|name| name == choice);
        let is_wanted = |kind: &&FindingKind| {
            is_chosen("any") || is_chosen(kind.as_str()) || kind.is_stall() && is_chosen("stall")
        };
        let mut kinds: Vec<_> = all_kinds
            .iter()
            .filter(is_wanted)
            .map(ToString::to_string)
            .collect();
        if is_chosen("none") {
            kinds.push(String::new());
        }
        if !kinds.is_empty() {
            query.facets.insert(Facet::Finding, kinds);
        }
        Ok(())
    }
}

/// Reads each value of a parameter that can be repeated.
fn each<'a, T>(
    name: &'a str,
    values: &'a [String],
    read: impl Fn(&Parameter<'a>) -> Result<Option<T>>,
) -> Result<Vec<T>> {
    let read_values = values
        .iter()
        .map(|value| read(&Parameter::new(name, value)));
    read_values.filter_map(Result::transpose).collect()
}

impl Paging {
    /// This page of the runs that pass the filter.
    pub fn to_query(&self, filter: &RunFilter) -> Result<RunQuery> {
        let mut query = filter.to_query()?;

        if let Some(limit) = Parameter::new("limit", &self.limit).number()? {
            query.limit = limit.min(MAX_PAGE_SIZE);
        }

        let cursor = Parameter::new("cursor", &self.cursor);
        query.after = cursor.parse("the `next` value of an earlier answer")?;

        let sort = Parameter::new("sort", &self.sort);
        if let Some(key) = sort.variant("start, duration, tokens, cost or turns")? {
            query.sort = key;
        }

        let order = Parameter::new("order", &self.order);
        let ascending = order.read("asc or desc", |order| match order {
            "asc" => Some(true),
            "desc" => Some(false),
            _ => None,
        })?;
        query.ascending = ascending.unwrap_or(false);
        Ok(query)
    }
}

/// Each name's values, of which there is at least one.
pub type Parameters = BTreeMap<String, Vec<String>>;

/// The parameters of a query string or a form. An empty value counts as absent, as a form's blank
/// field should.
pub fn parameters(query_string: &str) -> Parameters {
    let pairs: Vec<(String, String)> = serde_urlencoded::from_str(query_string).unwrap_or_default();
    let mut parameters = Parameters::new();
    for (name, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
        parameters.entry(name).or_default().push(value);
    }
    parameters
}

/// Fills a struct of text fields. Of a name that is not [`REPEATABLE`] the last value counts.
/// Names that the struct lacks are ignored.
pub fn deserialize<T: DeserializeOwned>(parameters: &Parameters) -> Result<T> {
    let field = |(name, values): (&String, &Vec<String>)| {
        let value = if REPEATABLE.contains(&name.as_str()) {
            json!(values)
        } else {
            json!(values.last())
        };
        (name.clone(), value)
    };
    serde_json::from_value(parameters.iter().map(field).collect())
        .map_err(|error| Error::invalid(error, "/api/openapi.json lists the parameters"))
}

/// The query string from which [`deserialize`] would fill this struct.
pub(crate) fn serialize(fields: &impl Serialize) -> String {
    let Json::Object(fields) = json!(fields) else {
        return String::new();
    };
    let mut pairs = Vec::new();
    for (name, field) in &fields {
        let values = field
            .as_array()
            .map_or(std::slice::from_ref(field), Vec::as_slice);
        pairs.extend(
            values
                .iter()
                .filter_map(|value| Some((name, value.as_str()?))),
        );
    }
    serde_urlencoded::to_string(pairs).expect("the parameters are all text")
}

/// One parameter's value, with its name for errors. An empty value counts as absent.
pub struct Parameter<'a> {
    name: &'a str,
    value: Option<&'a str>,
}

impl<'a> Parameter<'a> {
    pub fn new(name: &'a str, value: impl Into<Option<&'a String>>) -> Self {
        let value = value.into().map(String::as_str);
        Self {
            name,
            value: value.filter(|value| !value.is_empty()),
        }
    }

    /// `expected` completes the hint "use …".
    pub fn parse<T: FromStr>(&self, expected: &str) -> Result<Option<T>> {
        self.read(expected, |value| value.parse().ok())
    }

    pub fn number(&self) -> Result<Option<usize>> {
        self.parse("a whole number")
    }

    fn text(&self) -> Option<String> {
        self.value.map(str::to_owned)
    }

    fn one_of(&self, choices: &[&str]) -> Result<Option<String>> {
        self.read(&choices.join(", "), |value| {
            choices.contains(&value).then(|| value.to_owned())
        })
    }

    /// An enum's variant, by its name in JSON.
    fn variant<T: DeserializeOwned>(&self, expected: &str) -> Result<Option<T>> {
        self.read(expected, |name| serde_json::from_value(name.into()).ok())
    }

    fn flag(&self) -> Result<Option<bool>> {
        self.read("true or false", |value| match value {
            "true" | "1" => Some(true),
            "false" => Some(false),
            _ => None,
        })
    }

    fn key_and_value(&self) -> Result<Option<(String, String)>> {
        self.read("KEY=VALUE", |pair| {
            let (key, value) = pair.split_once('=')?;
            Some((key.trim().to_owned(), value.trim().to_owned()))
        })
    }

    fn read<T>(&self, expected: &str, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(value) = self.value else {
            return Ok(None);
        };
        match read(value) {
            Some(parsed) => Ok(Some(parsed)),
            None => Err(Error::invalid(
                format!("`{}` cannot be {:?}", self.name, text::clip(value, 60)),
                format!("use {expected}"),
            )),
        }
    }
}

/// Reads any of the [`TIME_FORMATS`]. Times before 1970 become 0.
fn unix_ms(time: &str) -> Option<u64> {
    let ms = if let Some(age_ms) = age_ms(time) {
        let now_ms = jiff::Timestamp::now().as_millisecond();
        now_ms.saturating_sub(age_ms)
    } else if let Ok(ms) = time.parse() {
        ms
    } else if let Ok(timestamp) = time.parse::<jiff::Timestamp>() {
        timestamp.as_millisecond()
    } else {
        let midnight: jiff::Timestamp = format!("{time}T00:00:00Z").parse().ok()?;
        midnight.as_millisecond()
    };
    Some(ms.max(0) as u64)
}

fn age_ms(age: &str) -> Option<i64> {
    let unit = age.chars().last()?;
    let ms_per_unit = match unit {
        's' => 1000,
        'm' => 60_000,
        'h' => 3_600_000,
        'd' => 86_400_000,
        _ => return None,
    };
    let amount: i64 = age.strip_suffix(unit)?.parse().ok()?;
    amount.checked_mul(ms_per_unit)
}
