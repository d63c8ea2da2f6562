//! Sizes: what a request may hold, what a message counts as, and cutting text to fit.
//!
//! All is reckoned in bytes, since a tokeniser would tie a run's replay to one model.

use std::borrow::Cow;

use backtrail_domain::{Message, Part, Role, ToolSpec, json};
use backtrail_providers::is_echo;
use serde_json::json;

use crate::definition::{ContextPolicy, Definition};

/// However small the budget, the model sees this much of an output.
pub(super) const MIN_PAGE_BYTES: usize = 200;

const BYTES_PER_TOKEN: usize = 4;
const PAGES_PER_REQUEST: usize = 6;
/// Stands for the JSON around each part of a message.
const PART_OVERHEAD_BYTES: usize = 100;
/// Stands for a part that is not text, such as an image.
const OPAQUE_PART_BYTES: usize = 1000;
/// Stands for an image that a tool returned, such as a screenshot.
const RESULT_IMAGE_BYTES: usize = 1600 * BYTES_PER_TOKEN;

/// The size that a whole request may have.
pub(super) fn request_bytes(policy: ContextPolicy) -> usize {
    policy.budget_tokens.saturating_mul(BYTES_PER_TOKEN)
}

/// What the instructions and the tools leave for the conversation.
pub(super) fn conversation_bytes(definition: &Definition, tools: &[ToolSpec]) -> usize {
    let fixed_bytes = definition.instructions.len() + json!(tools).to_string().len();
    request_bytes(definition.context).saturating_sub(fixed_bytes)
}

/// The most that one output may take, so that a turn always fits the budget.
pub(super) fn page_bytes(policy: ContextPolicy) -> usize {
    let share = request_bytes(policy) / PAGES_PER_REQUEST;
    share.min(policy.max_output_bytes).max(MIN_PAGE_BYTES)
}

pub(super) fn size_of_messages(messages: &[Message]) -> usize {
    let mut bytes = 0;
    for message in messages {
        for part in message.parts.iter() {
            bytes += match part {
                Part::Blob { .. } if message.role == Role::Tool => RESULT_IMAGE_BYTES,
                // It says again what the other parts say.
                _ if is_echo(part) => 0,
                _ => size_of_part(part),
            };
        }
    }
    bytes
}

fn size_of_part(part: &Part) -> usize {
    let content_bytes = match part {
        Part::Text { content } | Part::Reasoning { content, .. } => content.len(),
        Part::ToolRequest(request) => request.name.len() + json::plain(&request.arguments).len(),
        Part::ToolResult(result) => json::plain(&result.response).len(),
        _ => OPAQUE_PART_BYTES,
    };
    PART_OVERHEAD_BYTES + content_bytes
}

/// Replaces the middle of a text that is too long with a note of what is left out.
pub(super) fn head_and_tail(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    cut_middle(text, max_bytes, "").into()
}

/// Cuts a text that is longer than `max_bytes`. `advice` ends the note that takes the cut's place.
pub(super) fn cut_middle(text: &str, max_bytes: usize, advice: &str) -> String {
    let length = text.len();
    let cut_start = text.floor_char_boundary(max_bytes / 2);
    let cut_end = text.floor_char_boundary(length - max_bytes / 2);

    let head = &text[..cut_start];
    let tail = &text[cut_end..];
    format!("{head}\n[Bytes {cut_start} to {cut_end} of {length} are left out.{advice}]\n{tail}")
}
