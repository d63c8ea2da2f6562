//! Which version of an agent ran, where, and for whom.

use backtrail_domain::{Attributes, Summary, json, text};

use crate::assemble::layout::Layout;
use crate::facts::Kind;

// In each list, an earlier key wins.
const VERSION_KEYS: [&str; 4] = [
    "gen_ai.agent.version",
    "service.version",
    "langfuse.version",
    "langfuse.release",
];
const ENVIRONMENT_KEYS: [&str; 3] = [
    "deployment.environment.name",
    "deployment.environment",
    "langfuse.environment",
];
const USER_KEYS: [&str; 13] = [
    "user.id",
    "enduser.id",
    "langfuse.user.id",
    "traceloop.association.properties.user_id",
    "langsmith.metadata.user_id",
    "ai.telemetry.metadata.userId",
    "ai.telemetry.metadata.user_id",
    "mlflow.trace.user",
    "metadata.user_api_key_end_user_id",
    "gen_ai.user.id",
    "gen_ai.request.user",
    "llm.user",
    "user.account_uuid",
];

/// These are said near the top of a trace or on every span, so a long run is not searched to its end.
const MAX_RECORDS_SEARCHED: usize = 32;
const MAX_VALUE_CHARS: usize = 200;
/// What OpenLIT and LiteLLM write where they were told nothing.
const PLACEHOLDERS: [&str; 2] = ["", "None"];

pub(super) fn add(summary: &mut Summary, layout: &Layout) {
    let sets = attribute_sets(layout);
    summary.version = first_value(&sets, &VERSION_KEYS);
    summary.environment = first_value(&sets, &ENVIRONMENT_KEYS);
    summary.user_id = first_value(&sets, &USER_KEYS);
}

/// Those of the outermost spans first, and of resources last. What runs within a tool, such as a
/// sub-agent or another service, has a version of its own.
fn attribute_sets<'a>(layout: &Layout<'a>) -> Vec<&'a Attributes> {
    let own_spans = layout
        .top_down()
        .filter(|&span| layout.enclosing_tool(span).is_none());
    let spans: Vec<_> = own_spans
        .take(MAX_RECORDS_SEARCHED)
        .map(|span| layout.span(span))
        .collect();
    let first_log = layout.logs().iter().min_by_key(|log| log.when_ns());

    let mut sets: Vec<_> = spans.iter().map(|span| &span.attributes).collect();
    sets.extend(first_log.map(|log| &log.attributes));

    // A trace can begin in another service, such as a web server in front of the agent's.
    let first_genai_span = layout
        .top_down()
        .find(|&span| layout.kind(span) != Kind::Plain);
    let origin = match first_genai_span
        .map(|span| layout.span(span))
        .or(spans.first().copied())
    {
        Some(span) => Some(&span.origin),
        None => first_log.map(|log| &log.origin),
    };
    sets.extend(origin.map(|origin| &origin.resource.attributes));
    sets
}

fn first_value(sets: &[&Attributes], keys: &[&str]) -> Option<String> {
    let mut best: Option<(usize, String)> = None;
    for (key, value) in sets.iter().flat_map(|set| set.iter()) {
        let Some(rank) = keys.iter().position(|known| *known == key) else {
            continue;
        };
        if best
            .as_ref()
            .is_some_and(|(best_rank, _)| *best_rank <= rank)
        {
            continue;
        }
        let value = value.to_json();
        let written = json::plain(&value);
        if !value.is_null() && !PLACEHOLDERS.contains(&written.as_ref()) {
            best = Some((rank, text::clip(&written, MAX_VALUE_CHARS).into_owned()));
        }
    }
    best.map(|(_, value)| value)
}
