//! What a run is called and searched by: its name, task, conversation, agents, models and tools.

use std::collections::BTreeSet;

use backtrail_domain::{Step, Summary};

use crate::assemble::layout::{Layout, SpanIndex};
use crate::assemble::steps::Steps;
use crate::facts::Kind;
use crate::prices::plain_model_name;

/// How many spans outside model calls are searched for the task. Each costs parsing its input.
const MAX_OUTER_SPANS_SEARCHED: usize = 4;

pub(super) fn add(summary: &mut Summary, layout: &Layout, steps: &Steps) {
    summary.service = resource_attribute(layout, "service.name");
    summary.name = agent_name(layout, steps)
        .or_else(|| root_name(layout))
        .or(summary.service.as_deref())
        .unwrap_or("unnamed")
        .to_owned();
    summary.conversation_id = layout
        .top_down()
        .find_map(|span| layout.facts(span).context.conversation.clone())
        .or_else(|| resource_attribute(layout, "session.id"));
    summary.parent = layout.all_own().find_map(|own| own.link.clone());
    summary.verdict = layout.all_own().find_map(|own| own.verdict.clone());
    summary.task = task(layout, steps);

    let tool_calls = || steps.iter().filter_map(Step::tool);
    let failed_calls = tool_calls().filter(|call| call.error.is_some());
    summary.agents = distinct(steps.iter().filter_map(|step| step.agent.as_deref()));
    summary.models = model_names(steps);
    summary.tools = distinct(tool_calls().map(|call| call.name.as_str()));
    summary.failed_tools = distinct(failed_calls.map(|call| call.name.as_str()));
}

/// One name for each model, however its calls spell it.
fn model_names(steps: &Steps) -> Vec<String> {
    let spellings = distinct(steps.iter().filter_map(|step| step.model()?.model()));
    let names: BTreeSet<String> = spellings
        .iter()
        .map(|name| plain_model_name(name))
        .collect();
    names.into_iter().collect()
}

/// An attribute of the process that sent the first span, or else the first log record.
fn resource_attribute(layout: &Layout, key: &str) -> Option<String> {
    let origin = match layout.top_down().next() {
        Some(span) => &layout.span(span).origin,
        None => &layout.logs().first()?.origin,
    };
    Some(origin.resource.attributes.text(key)?.into_owned())
}

/// The agent in charge. One that another agent runs, as a tool or in its own span, is not.
fn agent_name<'a>(layout: &Layout<'a>, steps: &'a Steps) -> Option<&'a str> {
    let agent_of = |span: SpanIndex| layout.facts(span).context.agent.as_deref();
    let top_level = || own_work(layout, steps).filter(|step| step.inside.is_none());
    let Some(first) = top_level().find(|step| step.agent.is_some()) else {
        let mut spans = layout
            .top_down()
            .filter(|&span| layout.enclosing_tool(span).is_none());
        return spans.find_map(agent_of);
    };

    let acting: BTreeSet<&str> = top_level()
        .filter_map(|step| step.agent.as_deref())
        .collect();
    let above_first = steps
        .outermost_span(first)
        .into_iter()
        .flat_map(|span| layout.tree.ancestors(span));
    let outermost = above_first
        .filter_map(agent_of)
        .filter(|name| acting.contains(name))
        .last();
    outermost.or(first.agent.as_deref())
}

/// The steps that are not a guardrail's.
fn own_work<'a>(layout: &Layout, steps: &'a Steps) -> impl Iterator<Item = &'a Step> {
    steps.iter().filter(|step| {
        !steps
            .outermost_span(step)
            .is_some_and(|span| layout.is_in_guardrail(span))
    })
}

fn root_name<'a>(layout: &Layout<'a>) -> Option<&'a str> {
    let mut spans = layout.top_down().map(|span| layout.span(span));
    let root = spans.find(|span| span.parent().is_none())?;
    Some(&root.name)
}

/// The user's latest words when the run began.
fn task(layout: &Layout, steps: &Steps) -> Option<String> {
    // The harness's start marker has the task as it was given, before any model saw it.
    let start_marker = layout
        .top_down()
        .find(|&span| layout.own(span).is_some_and(|own| own.has_definition));
    // Some senders, such as Claude Code, record the task on an outer span and no model input.
    let outer_spans = layout
        .top_down()
        .filter(|&span| {
            matches!(
                layout.kind(span),
                Kind::Agent | Kind::Workflow | Kind::Other
            )
        })
        .take(MAX_OUTER_SPANS_SEARCHED);

    start_marker
        .into_iter()
        .chain(first_model_spans(layout, steps))
        .chain(outer_spans)
        .find_map(|span| layout.input(span).task.clone())
}

/// The first model call's span, and the next if that is a model span too: when two libraries
/// record one call, only one of them may have its messages.
fn first_model_spans(layout: &Layout, steps: &Steps) -> Vec<SpanIndex> {
    let first_call = own_work(layout, steps).find(|step| step.model().is_some());
    let Some(first_span) = first_call.and_then(|step| steps.outermost_span(step)) else {
        return Vec::new();
    };
    layout
        .top_down()
        .skip(layout.tree.rank(first_span))
        .take(2)
        .filter(|&span| layout.kind(span) == Kind::Model)
        .collect()
}

/// Each name once, sorted.
fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let names: BTreeSet<&str> = names.collect();
    names.into_iter().map(str::to_owned).collect()
}
