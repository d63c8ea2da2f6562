//! Our messages as those of Chat Completions.

use backtrail_domain::{Json, Message, Part, Role, ToolRequest, ToolResult, json};
use serde_json::json;

use super::reasoning;
use crate::apis::encoding::{MediaKind, call_id};
use crate::apis::openai::{PDF_NAME, arguments_text, media_url};

pub(super) fn encode(messages: &[Message]) -> Vec<Json> {
    // Results must follow their calls directly, so neighbouring assistant messages become one.
    let is_same_answer =
        |a: &Message, b: &Message| a.role == Role::Assistant && b.role == Role::Assistant;

    let mut encoded = Vec::new();
    for group in messages.chunk_by(is_same_answer) {
        let message = &group[0];
        if message.role == Role::Assistant {
            let parts = group.iter().flat_map(|message| message.parts.iter());
            let parts: Vec<_> = parts.cloned().collect();
            encoded.push(reasoning::restore(assistant(&parts, None), &parts));
        } else {
            encoded.extend(message.tool_results().map(tool_result));
            encoded.extend(user_or_system(message));
        }
    }
    encoded
}

pub(super) fn assistant(parts: &[Part], reply_id: Option<&str>) -> Json {
    let text = Part::text_of(parts);
    let calls: Vec<_> = Part::requests_in(parts)
        .enumerate()
        .map(|(index, call)| tool_call(call, call_id(call, reply_id, index)))
        .collect();

    // The content may be null only beside tool calls.
    if calls.is_empty() {
        return json!({"role": "assistant", "content": text.unwrap_or_default()});
    }
    json!({"role": "assistant", "content": text, "tool_calls": calls})
}

fn tool_call(call: &ToolRequest, id: String) -> Json {
    json!({
        "id": id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments_text(call)},
    })
}

fn tool_result(result: &ToolResult) -> Json {
    json!({
        "role": "tool",
        "tool_call_id": result.id,
        "content": json::plain(&result.response),
    })
}

/// A message's text and media. `None` if it has neither.
fn user_or_system(message: &Message) -> Option<Json> {
    let role = match message.role {
        Role::System => "system",
        _ => "user",
    };
    let mut content: Vec<_> = message.parts.iter().filter_map(media).collect();
    if content.is_empty() {
        return Some(json!({"role": role, "content": message.text()?}));
    }
    if let Some(text) = message.text() {
        content.insert(0, json!({"type": "text", "text": text}));
    }
    Some(json!({"role": role, "content": content}))
}

fn media(part: &Part) -> Option<Json> {
    let url = media_url(part)?;
    let encoded = match MediaKind::of(part)? {
        MediaKind::Image => json!({"type": "image_url", "image_url": {"url": url}}),
        MediaKind::Pdf => json!({"type": "file", "file": {"filename": PDF_NAME, "file_data": url}}),
    };
    Some(encoded)
}
