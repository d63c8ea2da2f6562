//! Reasoning items, which go back as they came, with the items that they led to.

use backtrail_domain::json::items;
use backtrail_domain::{Json, Part};
use serde_json::json;

use crate::apis::openai::arguments_text;
use crate::echo;
use crate::fields::{with_fields, without_fields, without_nulls};

const API: &str = "responses";

/// The echo of a response's output. `None` if the reply's own parts say it all, or if its reasoning
/// cannot go back.
pub(super) fn echo_of(output: &[Json], model: &str) -> Option<Part> {
    let has_more_than_parts = output
        .iter()
        .any(|item| is_reasoning(item) || item["phase"].is_string());
    if !has_more_than_parts || output.iter().any(is_bare_reference) {
        return None;
    }
    let kept: Vec<_> = output.iter().map(without_arguments).collect();
    Some(echo::part(API, json!({"model": model, "items": kept})))
}

/// The items that an answer came as. `None` if it has no echo, or another model wrote it.
pub(super) fn restore(parts: &[Part], model: &str) -> Option<Vec<Json>> {
    let echo = echo::find(API, parts)?;
    if echo["model"] != model {
        return None;
    }

    let mut calls = Part::requests_in(parts);
    let mut restored = Vec::new();
    for item in items(&echo["items"]) {
        if item["type"] == "function_call" {
            let call = calls.next()?;
            let fields = json!({"call_id": call.id, "arguments": arguments_text(call)});
            restored.push(with_fields(item, fields));
        } else {
            restored.push(item.clone());
        }
    }

    // The API refuses reasoning that led to nothing.
    while restored.last().is_some_and(is_reasoning) {
        restored.pop();
    }
    Some(restored)
}

fn is_reasoning(item: &Json) -> bool {
    item["type"] == "reasoning"
}

/// Reasoning with no content only names an item, which the provider was asked not to store.
fn is_bare_reference(item: &Json) -> bool {
    let has_content = item["encrypted_content"].is_string() || !items(&item["content"]).is_empty();
    is_reasoning(item) && !has_content
}

/// Arguments can be long, and the call's own part has them.
fn without_arguments(item: &Json) -> Json {
    without_nulls(without_fields(item, &["arguments"]))
}
