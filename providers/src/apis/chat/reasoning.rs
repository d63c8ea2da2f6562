//! The fields in which compatible servers give reasoning, and want it back.
//!
//! A field goes back only if it came, since other servers refuse one that they do not know.

use backtrail_domain::json::items;
use backtrail_domain::{Json, Part};
use serde_json::json;

use crate::echo;
use crate::fields::{array_mut, entries, with_fields};

const API: &str = "chat";
/// DeepSeek's, OpenRouter's, and the one that holds Gemini's `thought_signature`.
const FIELDS: [&str; 3] = ["reasoning_content", "reasoning_details", "extra_content"];

/// The echo of an answer's message. `None` if it has no such field.
pub(super) fn echo_of(message: &Json) -> Option<Part> {
    let of_message = reasoning_fields(message);
    let calls = items(&message["tool_calls"]);
    let of_calls: Vec<_> = calls.iter().map(reasoning_fields).collect();

    let nothing = json!({});
    if of_message == nothing && of_calls.iter().all(|fields| *fields == nothing) {
        return None;
    }
    Some(echo::part(
        API,
        json!({"message": of_message, "calls": of_calls}),
    ))
}

/// An assistant's message, with the fields that the echo among its parts holds.
pub(super) fn restore(message: Json, parts: &[Part]) -> Json {
    let Some(echo) = echo::find(API, parts) else {
        return message;
    };
    let mut message = with_fields(&message, echo["message"].clone());
    if let Some(calls) = array_mut(&mut message, "tool_calls") {
        for (call, fields) in calls.iter_mut().zip(items(&echo["calls"])) {
            *call = with_fields(call, fields.clone());
        }
    }
    message
}

fn reasoning_fields(object: &Json) -> Json {
    entries(object)
        .filter(|(name, value)| FIELDS.contains(name) && !value.is_null())
        .map(|(name, value)| (name, value.clone()))
        .collect()
}
