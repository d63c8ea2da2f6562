//! Finds effects that one run of a conversation repeats from another.

use std::collections::BTreeSet;

use backtrail_analysis::{Thresholds, repeated_across};
use backtrail_domain::{Facet, Finding, RunQuery, Summary, TraceId};
use backtrail_store::{Analysed, Result, Store};

/// Only this many of a conversation's newest runs are compared.
const MAX_RUNS_COMPARED: usize = 200;

/// Adds to `runs` the findings for effects that they repeat.
///
/// Runs can arrive in any order, so a stored run may turn out to repeat an effect of one of these.
/// Returns such stored runs, which must be analysed again.
pub(super) fn add_repeated_effects(
    store: &dyn Store,
    thresholds: &Thresholds,
    runs: &mut [Analysed],
) -> Result<Vec<TraceId>> {
    let mut outdated = Vec::new();
    for conversation in conversations_with_writes(runs) {
        let stored = stored_runs(store, &conversation)?;
        let fresh = runs
            .iter_mut()
            .map(|run| &mut run.summary)
            .filter(|run| run.conversation_id.as_ref() == Some(&conversation))
            .collect();
        outdated.extend(compare(fresh, stored, thresholds));
    }
    Ok(outdated)
}

/// The stored runs that lack such a finding, in the conversations of runs that were just saved.
///
/// Two nodes that analyse runs of one conversation at once do not see each other's. The one that
/// saves last finds that out here.
pub(super) fn overlooked(
    store: &dyn Store,
    thresholds: &Thresholds,
    saved: &[Analysed],
) -> Result<Vec<TraceId>> {
    let mut outdated = Vec::new();
    for conversation in conversations_with_writes(saved) {
        outdated.extend(compare(
            Vec::new(),
            stored_runs(store, &conversation)?,
            thresholds,
        ));
    }
    Ok(outdated)
}

fn conversations_with_writes(runs: &[Analysed]) -> BTreeSet<String> {
    runs.iter()
        .filter(|run| !run.summary.writes.is_empty())
        .filter_map(|run| run.summary.conversation_id.clone())
        .collect()
}

fn stored_runs(store: &dyn Store, conversation: &str) -> Result<Vec<Summary>> {
    let query = RunQuery::newest(MAX_RUNS_COMPARED).with(Facet::Conversation, conversation);
    Ok(store.runs(&query)?.runs)
}

fn compare(
    fresh: Vec<&mut Summary>,
    mut stored: Vec<Summary>,
    thresholds: &Thresholds,
) -> Vec<TraceId> {
    stored.retain(|old| fresh.iter().all(|run| run.trace_id != old.trace_id));
    let stored_count = stored.len();
    let mut conversation = stored;
    conversation.extend(fresh.iter().map(|run| Summary::clone(run)));

    for run in fresh {
        let repeats = repeated_across(run, &conversation, thresholds);
        run.findings.splice(..0, repeats);
    }

    let mut outdated = Vec::new();
    for run in &conversation[..stored_count] {
        if run.writes.is_empty() {
            continue;
        }
        let repeats = repeated_across(run, &conversation, thresholds);
        if repeats.iter().any(|finding| !has_finding(run, finding)) {
            outdated.push(run.trace_id);
        }
    }
    outdated
}

fn has_finding(run: &Summary, finding: &Finding) -> bool {
    run.findings
        .iter()
        .any(|known| known.kind == finding.kind && known.steps == finding.steps)
}
