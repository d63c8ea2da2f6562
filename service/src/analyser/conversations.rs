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
    let conversations: BTreeSet<String> = runs
        .iter()
        .filter(|run| !run.summary.writes.is_empty())
        .filter_map(|run| run.summary.conversation_id.clone())
        .collect();

    let mut outdated = Vec::new();
    for conversation in conversations {
        let query = RunQuery::newest(MAX_RUNS_COMPARED).with(Facet::Conversation, &conversation);
        let fresh = runs
            .iter_mut()
            .map(|run| &mut run.summary)
            .filter(|run| run.conversation_id.as_ref() == Some(&conversation))
            .collect();
        outdated.extend(compare(fresh, store.runs(&query)?.runs, thresholds));
    }
    Ok(outdated)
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
