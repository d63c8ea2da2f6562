//! Outcomes, findings, times and gauges, shown the same way everywhere.

use std::fmt;

use backtrail_domain::{FindingKind, LinkKind, Outcome, Summary, text};
use leptos::prelude::*;

use super::elements::list;

pub(crate) const UNKNOWN: &str = "unknown";
/// The share of its turn cap from which a run's gauge takes the warning colour.
const NEAR_CAP_SHARE: f64 = 0.8;

/// How good or bad a piece of news is. Displays as the CSS class that colours it.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Good,
    Info,
    Plain,
    Warn,
    Bad,
}

impl Tone {
    pub(crate) fn of_finding(kind: FindingKind) -> Self {
        if kind.is_stall() || matches!(kind, FindingKind::DoubleEffect | FindingKind::Crash) {
            Self::Bad
        } else {
            Self::Warn
        }
    }

    fn of_outcome(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Ok => Self::Good,
            Outcome::Error => Self::Bad,
            Outcome::TurnCap | Outcome::Uncertain => Self::Warn,
            Outcome::Running | Outcome::Waiting => Self::Info,
            Outcome::Incomplete => Self::Plain,
        }
    }
}

impl fmt::Display for Tone {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Good => "good",
            Self::Info => "info",
            Self::Plain => "plain",
            Self::Warn => "warn",
            Self::Bad => "bad",
        })
    }
}

/// Turns an identifier such as `turn_cap` into a label such as "Turn cap".
pub(crate) fn humanise(identifier: &str) -> String {
    if identifier == "ok" {
        return "OK".to_owned();
    }
    let spaced = identifier.replace('_', " ");
    let mut chars = spaced.chars();
    match chars.next() {
        Some(first) => format!("{}{}", first.to_uppercase(), chars.as_str()),
        None => String::new(),
    }
}

pub(crate) fn outcome(run: &Summary) -> AnyView {
    // A replay that ends as badly as its original did is no new failure.
    let is_replay = run
        .parent
        .as_ref()
        .is_some_and(|parent| parent.kind == LinkKind::Replay);
    let (tone, label) = match run.verdict.as_deref() {
        Some("reproduced") => (Tone::Good, "reproduced"),
        Some("diverged") => (Tone::Warn, "diverged"),
        Some(verdict) => (Tone::Plain, verdict),
        None if is_replay => (Tone::Plain, run.outcome.as_str()),
        None => (Tone::of_outcome(run.outcome), run.outcome.as_str()),
    };
    let label = humanise(label);
    view! { <span class=format!("outcome {tone}")>{label}</span> }.into_any()
}

pub(crate) fn chip(tone: Tone, label: impl Into<String>) -> AnyView {
    view! { <span class=format!("chip {tone}")>{label.into()}</span> }.into_any()
}

/// All kinds of stall have the same title.
pub(crate) fn finding_title(kind: FindingKind) -> String {
    if kind.is_stall() {
        "Stalled".to_owned()
    } else {
        humanise(kind.as_str())
    }
}

/// A chip for each kind of finding. Reaching the turn cap gets none, as the outcome shows it.
pub(crate) fn finding_chips(run: &Summary) -> AnyView {
    let mut kinds: Vec<_> = run.findings.iter().map(|finding| finding.kind).collect();
    kinds.retain(|kind| *kind != FindingKind::TurnCap);
    kinds.dedup_by(|a, b| a == b || (a.is_stall() && b.is_stall()));

    let chips = kinds
        .into_iter()
        .map(|kind| chip(Tone::of_finding(kind), finding_title(kind)));
    list(chips)
}

/// Marks a run that is a replay or a fork of another.
pub(crate) fn replay_or_fork_chip(run: &Summary) -> Option<AnyView> {
    let parent = run.parent.as_ref()?;
    Some(chip(Tone::Info, humanise(parent.kind.as_str())))
}

/// Written in UTC. The page's script changes it to the reader's time zone.
pub(crate) fn time(unix_ms: u64) -> AnyView {
    if !backtrail_domain::is_clock_time(unix_ms) {
        return UNKNOWN.into_any();
    }
    let timestamp = jiff::Timestamp::from_millisecond(unix_ms as i64).unwrap_or_default();
    let label = timestamp.strftime("%Y-%m-%d %H:%M:%S UTC").to_string();
    view! { <time datetime=timestamp.to_string()>{label}</time> }.into_any()
}

pub(crate) fn run_duration(run: &Summary) -> String {
    if run.is_untimed {
        UNKNOWN.to_owned()
    } else {
        milliseconds(run.duration_ms)
    }
}

pub(crate) fn milliseconds(ms: u64) -> String {
    if ms == 0 {
        "<1 ms".to_owned()
    } else {
        text::duration(ms.saturating_mul(1_000_000))
    }
}

/// A lower bound, if only some of the runs or calls have a known cost.
pub(crate) fn cost(known_usd: f64, unpriced: u64, out_of: u64) -> String {
    if unpriced >= out_of {
        return text::money(None);
    }
    let known_cost = text::money(Some(known_usd));
    if unpriced > 0 {
        format!("at least {known_cost}")
    } else {
        known_cost
    }
}

/// The turns that a run has used, against its cap if it has one.
pub(crate) fn turn_gauge(run: &Summary) -> AnyView {
    let Some(cap) = run.turn_cap else {
        return view! { <span class="gauge">{text::number(run.turns as u64)}</span> }.into_any();
    };
    let share_used = (run.turns as f64 / cap.max(1) as f64).min(1.0);
    let is_near_cap = share_used >= NEAR_CAP_SHARE;
    let colour = if is_near_cap { "warn" } else { "model" };
    view! {
        <span class="gauge">
            <svg aria-hidden="true">
                <rect class="track" width="100%" height="100%"/>
                <rect class=colour width=format!("{:.0}%", share_used * 100.0) height="100%"/>
            </svg>
            {format!("{} / {cap}", run.turns)}
        </span>
    }
    .into_any()
}
