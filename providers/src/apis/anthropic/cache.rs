//! Prompt caching, which this API does only up to the blocks that a request marks.

use backtrail_domain::Json;
use serde_json::json;

use crate::fields::{array_mut, with_fields};

/// The last is written for the next request. The one before is where the previous request ended,
/// which the provider would not find by itself behind a turn of many calls.
const MARKED_USER_TURNS: usize = 2;

/// Marks the instructions, which outlast a change to the conversation, and the latest turns.
pub(super) fn mark_prefix(body: &mut Json) {
    if let Some(instructions) = body["system"].as_str() {
        body["system"] = json!([marked(&json!({"type": "text", "text": instructions}))]);
    }

    let Some(messages) = array_mut(body, "messages") else {
        return;
    };
    let user_turns = messages.iter_mut().filter(|turn| turn["role"] == "user");
    for turn in user_turns.rev().take(MARKED_USER_TURNS) {
        if let Some(block) = array_mut(turn, "content").and_then(|blocks| blocks.last_mut()) {
            *block = marked(block);
        }
    }
}

fn marked(block: &Json) -> Json {
    with_fields(block, json!({"cache_control": {"type": "ephemeral"}}))
}
