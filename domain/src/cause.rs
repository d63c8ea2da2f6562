//! What a finding has in common with those of other runs. Findings of one cause are one problem.
//!
//! Invariant: a problem's id is stored with what people decided about it, so what goes into the id
//! must stay the same from version to version.

use crate::{Finding, FindingKind, Summary, TraceId, text};

const ID_DIGITS: usize = 12;
const MAX_AGENT_CHARS: usize = 60;

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub problem_id: String,
    pub kind: FindingKind,
    pub title: String,
    /// By all of the run's findings that have this cause.
    pub wasted_usd: f64,
}

impl Cause {
    pub fn of(run: &Summary, finding: &Finding) -> Self {
        let digest = TraceId::derive(&[
            "problem",
            &run.name,
            finding.kind.as_str(),
            finding.tool.as_deref().unwrap_or_default(),
            finding.masked_error.as_deref().unwrap_or_default(),
            own_function(finding).unwrap_or_default(),
        ]);
        Self {
            problem_id: digest.to_string()[..ID_DIGITS].to_owned(),
            kind: finding.kind,
            title: title(&run.name, finding),
            wasted_usd: finding.wasted_usd.unwrap_or_default(),
        }
    }
}

impl Summary {
    /// The causes of its findings, once each. A replay or a fork has none: it is an experiment.
    #[doc(hidden)]
    pub fn causes(&self) -> Vec<Cause> {
        if self.parent.is_some() {
            return Vec::new();
        }
        let mut causes: Vec<Cause> = Vec::new();
        for finding in &self.findings {
            let cause = Cause::of(self, finding);
            match causes
                .iter_mut()
                .find(|known| known.problem_id == cause.problem_id)
            {
                Some(known) => known.wasted_usd += cause.wasted_usd,
                None => causes.push(cause),
            }
        }
        causes
    }
}

/// An error such as `AssertionError` says little without its place.
fn own_function(finding: &Finding) -> Option<&str> {
    finding.exception.as_ref()?.own_function.as_deref()
}

fn title(agent: &str, finding: &Finding) -> String {
    let tool = finding.tool.as_deref().unwrap_or("a tool");
    let what = match finding.kind {
        FindingKind::Crash => match own_function(finding).or(finding.tool.as_deref()) {
            Some(place) => format!("crashes in {place}"),
            None => "crashes".to_owned(),
        },
        FindingKind::DoubleEffect => format!("runs {tool} twice"),
        FindingKind::RepeatedCall => format!("repeats the same call of {tool}"),
        FindingKind::Cycle => format!("goes round {tool}"),
        FindingKind::RewordedAttempts => format!("keeps rewording its calls of {tool}"),
        FindingKind::SameError => format!("keeps failing at {tool}"),
        FindingKind::NoProgress => format!("makes no progress with {tool}"),
        FindingKind::TurnCap => "hits its turn cap".to_owned(),
        FindingKind::NearTurnCap => "comes near its turn cap".to_owned(),
        FindingKind::Silence => "goes silent".to_owned(),
        FindingKind::SlowStep => format!("waits long for {tool}"),
        FindingKind::RetryStorm => format!("retries {tool} again and again"),
        FindingKind::BadToolCall => format!("writes bad calls of {tool}"),
        FindingKind::ContextGrowth => "lets its context grow".to_owned(),
        FindingKind::IgnoredError => format!("answers straight after {tool} fails"),
    };
    let agent = text::excerpt(agent, MAX_AGENT_CHARS);
    match &finding.masked_error {
        Some(error) => format!("{agent} {what}: {error}"),
        None => format!("{agent} {what}"),
    }
}
