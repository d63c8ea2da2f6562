//! Decides which problems are new, regressed or spiking.
//!
//! Invariant: it goes by the store alone, and each alert has a name that says what it is about. So
//! looking again, after a restart or from another server, adds nothing.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use backtrail_domain::{RunQuery, Sightings, TraceId, text};
use backtrail_store::{Channel, Post, Shelf};
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::TryRecvError;

use super::slack_text;
use crate::clock::now_ns;
use crate::describe;
use crate::error::Result;
use crate::problems::{Decision, Problem, Status};
use crate::service::Service;

/// Holds the time, in Unix nanoseconds, at which alerts were first asked for.
const ALERTING_SINCE: &str = "alerting since";

/// Also lets the first few runs of a problem share its alert.
const MIN_REST: Duration = Duration::from_secs(1);
const MAX_REST: Duration = Duration::from_secs(30);
/// A look at a large store is followed by a rest this many times as long.
const REST_FACTOR: u32 = 20;

const MINUTE_MS: u64 = 60_000;
const HOUR_MS: u64 = 60 * MINUTE_MS;
/// A problem that no run has brought for this long is no news, whatever a new version makes of it.
const MAX_AGE_MS: u64 = 7 * 24 * HOUR_MS;

/// A spike is at least this many runs in the last hour, and this many times the usual.
const MIN_SPIKE_RUNS: u64 = 10;
const SPIKE_FACTOR: u64 = 3;
/// The usual is the mean of this many hours before the last.
const USUAL_HOURS: u64 = 24;
/// Until then, its alert as a new problem is fresh.
const MIN_AGE_TO_SPIKE_MS: u64 = 15 * MINUTE_MS;
/// A problem spikes at most once in each such period.
const SPIKE_PERIOD_MS: u64 = 6 * HOUR_MS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum News {
    New,
    Regressed { resolved_at_ms: u64 },
    Spiking { last_hour: u64, period: u64 },
}

pub(super) fn start_watching(service: &Arc<Service>) -> Result<()> {
    let store = service.runs.store();
    let stored = store.entries(Shelf::Settings)?.remove(ALERTING_SINCE);
    let since_ns = match stored.and_then(|time| time.parse().ok()) {
        Some(since_ns) => since_ns,
        None => {
            let since_ns = now_ns();
            store.set_entry(Shelf::Settings, ALERTING_SINCE, Some(&since_ns.to_string()))?;
            since_ns
        }
    };

    let changes = service.subscribe();
    let service = Arc::downgrade(service);
    thread::spawn(move || watch(&service, changes, since_ns));
    Ok(())
}

fn watch(service: &Weak<Service>, mut changes: Receiver<Arc<[TraceId]>>, since_ns: u64) {
    let mut enqueued = HashSet::new();
    let mut is_due = true;
    let mut rest = MIN_REST;
    loop {
        thread::sleep(rest);
        is_due |= take_changes(&mut changes);
        let Some(service) = service.upgrade() else {
            return;
        };
        if !is_due {
            continue;
        }

        let started_at = Instant::now();
        match enqueue_alerts(&service, since_ns, &mut enqueued) {
            Ok(()) => is_due = false,
            Err(error) => tracing::warn!(cause = error.cause, "problems will be looked at again"),
        }
        rest = (started_at.elapsed() * REST_FACTOR).clamp(MIN_REST, MAX_REST);
    }
}

/// Empties the receiver, and tells whether any run has changed. Having lagged means that some have.
fn take_changes(changes: &mut Receiver<Arc<[TraceId]>>) -> bool {
    let mut has_changed = false;
    while let Ok(_) | Err(TryRecvError::Lagged(_)) = changes.try_recv() {
        has_changed = true;
    }
    has_changed
}

/// `enqueued` has the news of the last look. The outbox would drop it, but a post is costly to make.
fn enqueue_alerts(
    service: &Service,
    since_ns: u64,
    enqueued: &mut HashSet<(String, News)>,
) -> Result<()> {
    let now_ms = now_ns() / 1_000_000;
    let store = service.runs.store();
    let runs_between = |since_ms: u64, until_ms: u64| -> Result<HashMap<String, u64>> {
        let mut query = RunQuery::newest(0);
        query.since_ms = Some(since_ms);
        query.until_ms = Some(until_ms);
        Ok(store
            .sightings(&query)?
            .into_iter()
            .map(|seen| (seen.problem_id, seen.runs))
            .collect())
    };
    let hour_ago_ms = now_ms - HOUR_MS;
    let moment = Moment {
        now_ms,
        alerting_since_ns: since_ns,
        decisions: service.decisions()?,
        last_hour: runs_between(hour_ago_ms, now_ms + HOUR_MS)?,
        usual_hours: runs_between(hour_ago_ms - USUAL_HOURS * HOUR_MS, hour_ago_ms)?,
    };

    let mut sighted = store.sightings(&RunQuery::newest(0))?;
    let mut current = HashSet::new();
    let mut fresh: HashMap<String, Vec<News>> = HashMap::new();
    for seen in &sighted {
        for news in moment.news_of(seen) {
            let alert = (seen.problem_id.clone(), news);
            if !enqueued.contains(&alert) {
                fresh.entry(seen.problem_id.clone()).or_default().push(news);
            }
            current.insert(alert);
        }
    }
    sighted.retain(|seen| fresh.contains_key(&seen.problem_id));

    let mut posts = Vec::new();
    for problem in service.described(sighted)? {
        let news = fresh.remove(&problem.id).unwrap_or_default();
        posts.extend(news.iter().map(|news| news.post(problem.clone())));
    }
    store.enqueue(Channel::Alert, &posts)?;
    service.runs.doorbell.ring();

    // A problem whose latest run went meanwhile was not described, and is left for the next look.
    current.retain(|(problem_id, _)| !fresh.contains_key(problem_id));
    *enqueued = current;
    Ok(())
}

/// What news is judged by. The maps are by the problem's id.
struct Moment {
    now_ms: u64,
    alerting_since_ns: u64,
    decisions: HashMap<String, Decision>,
    last_hour: HashMap<String, u64>,
    usual_hours: HashMap<String, u64>,
}

impl Moment {
    fn news_of(&self, seen: &Sightings) -> Vec<News> {
        let is_stale = seen.latest_stored_ns / 1_000_000 + MAX_AGE_MS < self.now_ms;
        let decision = self.decisions.get(&seen.problem_id);
        let status = decision.map_or(Status::Open, |decision| decision.status(seen.latest_ms));
        if is_stale || matches!(status, Status::Muted | Status::Resolved) {
            return Vec::new();
        }

        let mut news = Vec::new();
        match decision {
            Some(&Decision::Resolved { at_ms }) => news.push(News::Regressed {
                resolved_at_ms: at_ms,
            }),
            _ if seen.first_stored_ns >= self.alerting_since_ns => news.push(News::New),
            _ => {}
        }
        news.extend(self.spike_of(seen));
        news
    }

    fn spike_of(&self, seen: &Sightings) -> Option<News> {
        let last_hour = *self.last_hour.get(&seen.problem_id)?;
        let usual = self
            .usual_hours
            .get(&seen.problem_id)
            .copied()
            .unwrap_or_default();
        let age_ms = self.now_ms.saturating_sub(seen.first_ms);
        // A problem that is a few hours old is compared with those hours, and not with a whole day.
        let hours = age_ms
            .saturating_sub(HOUR_MS)
            .div_ceil(HOUR_MS)
            .clamp(1, USUAL_HOURS);

        let is_spike = age_ms >= MIN_AGE_TO_SPIKE_MS
            && last_hour >= MIN_SPIKE_RUNS
            && last_hour * hours >= SPIKE_FACTOR * usual;
        is_spike.then_some(News::Spiking {
            last_hour,
            period: self.now_ms / SPIKE_PERIOD_MS,
        })
    }
}

impl News {
    fn post(self, mut problem: Problem) -> Post {
        // These names are stored.
        let (reason, name, heading) = match self {
            Self::New => ("new", "new".to_owned(), "New problem".to_owned()),
            Self::Regressed { resolved_at_ms } => {
                problem.status = Status::Regressed;
                (
                    "regressed",
                    format!("regressed {resolved_at_ms}"),
                    "A resolved problem is back".to_owned(),
                )
            }
            Self::Spiking { last_hour, period } => {
                let runs = text::count(last_hour as usize, "run");
                (
                    "spiking",
                    format!("spiking {period}"),
                    format!("Spiking, with {runs} in the last hour"),
                )
            }
        };
        let lines = [
            format!("{heading}: {}", problem.title),
            format!("So far {}.", describe::reach(&problem)),
        ];
        let body = json!({
            "text": slack_text(&lines),
            "reason": reason,
            "path": format!("/problems/{}", problem.id),
            "problem": problem,
        });
        Post {
            about: TraceId::derive(&["problem", &problem.id]),
            name,
            body: body.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW_MS: u64 = 1000 * HOUR_MS;

    /// The news of a problem that began `age_hours` ago, before alerts were turned on.
    fn check(
        age_hours: u64,
        usual_hours: u64,
        last_hour: u64,
        decision: Option<Decision>,
    ) -> Vec<News> {
        let id = || "p".to_owned();
        let moment = Moment {
            now_ms: NOW_MS,
            alerting_since_ns: NOW_MS * 1_000_000,
            decisions: decision
                .map(|decision| (id(), decision))
                .into_iter()
                .collect(),
            last_hour: HashMap::from([(id(), last_hour)]),
            usual_hours: HashMap::from([(id(), usual_hours)]),
        };
        moment.news_of(&Sightings {
            problem_id: id(),
            runs: usual_hours + last_hour,
            first_ms: NOW_MS - age_hours * HOUR_MS,
            latest_ms: NOW_MS,
            first_stored_ns: 0,
            latest_stored_ns: NOW_MS * 1_000_000,
            versions: Vec::new(),
            users: 0,
            wasted_usd: 0.0,
            latest_run: TraceId::derive(&["run"]),
        })
    }

    #[test]
    fn a_spike_is_many_runs_and_far_more_than_usual() {
        assert!(matches!(
            check(99, 24, 10, None)[..],
            [News::Spiking { last_hour: 10, .. }]
        ));
        assert_eq!(check(99, 0, 9, None), []);
        assert_eq!(check(99, 2400, 200, None), []);
        assert_eq!(check(3, 200, 100, None), []);
    }

    #[test]
    fn a_muted_problem_is_never_news() {
        assert_eq!(check(99, 0, 500, Some(Decision::Muted)), []);
    }
}
