//! The pieces of the one-line summary of a step.

use backtrail_domain::{Call, Finding, ModelCall, Step, json, text};
use leptos::prelude::*;

pub(crate) const MAX_GIST_CHARS: usize = 140;

/// The step's number, coloured by whether it called a model or a tool.
pub(crate) fn badge(step: &Step) -> AnyView {
    view! { <span class=format!("step {}", step.kind())>{step.number}</span> }.into_any()
}

/// The name of the model or tool, marked if the call failed.
pub(crate) fn name(step: &Step, max_chars: usize) -> AnyView {
    let has_failed = step.error().is_some();
    let name = text::excerpt(step.name(), max_chars);
    view! { <strong class:bad=has_failed>{name}</strong> }.into_any()
}

/// The step in a few words: its error, a tool's arguments, or a model's reply.
pub(crate) fn gist(step: &Step) -> String {
    if let Some(error) = step.error()
        && !error.is_empty()
    {
        return text::excerpt(error, MAX_GIST_CHARS);
    }
    let content = match &step.call {
        Call::Tool(call) => call.arguments.as_ref().map(json::plain),
        Call::Model(call) => call
            .text()
            .or_else(|| requested_tools(call))
            .map(Into::into),
    };
    text::excerpt(&content.unwrap_or_default(), MAX_GIST_CHARS)
}

fn requested_tools(call: &ModelCall) -> Option<String> {
    let names: Vec<_> = call
        .requests()
        .map(|request| request.name.as_str())
        .collect();
    if names.is_empty() {
        return None;
    }
    Some(format!("→ {}", names.join(", ")))
}

/// Where a crash was thrown, innermost frame first.
pub(crate) fn frames(finding: &Finding) -> Option<AnyView> {
    let frames = &finding.exception.as_ref()?.frames;
    let lines: Vec<_> = frames.iter().map(|frame| format!("at {frame}")).collect();
    (!lines.is_empty()).then(|| view! { <pre class="frames">{lines.join("\n")}</pre> }.into_any())
}
