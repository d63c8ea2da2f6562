//! Our parts as the input and output items of the Responses API.

use backtrail_domain::{Json, Message, Part, Reply, Role, ToolRequest, json};
use serde_json::json;

use super::reasoning;
use super::unverifiable::made_up_id;
use crate::apis::encoding::{MediaKind, call_id};
use crate::apis::openai::{PDF_NAME, arguments_text, media_url};
use crate::fields::with_fields;
use crate::request::Request;
use crate::shapes::is_client_tool;

/// The `input` of a request.
pub(super) fn input(conversation: &[Message], model: &str) -> Vec<Json> {
    let mut items = Vec::new();
    for message in conversation {
        if let Some(as_they_came) = reasoning::restore(&message.parts, model) {
            items.extend(as_they_came);
            continue;
        }
        let role = match message.role {
            Role::Tool => Role::User,
            role => role,
        };
        for (index, part) in message.parts.iter().enumerate() {
            items.extend(input_item(part, role.as_str(), index));
        }
    }
    items
}

fn input_item(part: &Part, role: &str, index: usize) -> Option<Json> {
    let item = match part {
        Part::Text { content } => json!({"role": role, "content": content}),
        Part::ToolRequest(call) => json!({
            "type": "function_call",
            "call_id": call_id(call, None, index),
            "name": call.name,
            "arguments": arguments_text(call),
        }),
        Part::ToolResult(result) => json!({
            "type": "function_call_output",
            "call_id": result.id,
            "output": json::plain(&result.response),
        }),
        Part::Blob { .. } | Part::Uri { .. } => json!({"role": role, "content": [media(part)?]}),
        // Reasoning is valid only under its item's id, which only an echo keeps.
        Part::Reasoning { .. } | Part::Other(_) => return None,
    };
    Some(item)
}

fn media(part: &Part) -> Option<Json> {
    let url = media_url(part)?;
    let encoded = match (MediaKind::of(part)?, part) {
        (MediaKind::Image, _) => json!({"type": "input_image", "image_url": url}),
        (MediaKind::Pdf, Part::Uri { .. }) => json!({"type": "input_file", "file_url": url}),
        (MediaKind::Pdf, _) => {
            json!({"type": "input_file", "filename": PDF_NAME, "file_data": url})
        }
    };
    Some(encoded)
}

/// The `output` of a response to `request`.
pub(super) fn output(reply: &Reply, request: &Request) -> Vec<Json> {
    let parts = reply.parts.iter().enumerate();
    parts
        .filter_map(|(index, part)| output_item(part, request, reply.id.as_deref(), index))
        .collect()
}

fn output_item(
    part: &Part,
    request: &Request,
    reply_id: Option<&str>,
    index: usize,
) -> Option<Json> {
    let item_id = |prefix: &str| made_up_id(prefix, reply_id, index);
    let item = match part {
        Part::Text { content } => json!({
            "id": item_id("msg"),
            "type": "message",
            "status": "completed",
            "role": "assistant",
            "content": [
                {"type": "output_text", "text": content, "annotations": [], "logprobs": []},
            ],
        }),
        Part::Reasoning { content, signature } => json!({
            "id": item_id("rs"),
            "type": "reasoning",
            "summary": reasoning_summary(content),
            "encrypted_content": signature,
        }),
        Part::ToolRequest(call) => {
            let head = json!({
                "id": item_id("fc"),
                "status": "completed",
                "call_id": call_id(call, reply_id, index),
            });
            with_fields(&head, call_fields(call, request))
        }
        Part::Other(item) if is_hosted_tool_call(item) => item.clone(),
        _ => return None,
    };
    Some(item)
}

/// A call's type and what it asks for. A trace does not keep the type, so the tool tells it: only
/// a function has a schema.
fn call_fields(call: &ToolRequest, request: &Request) -> Json {
    let mut tools = request.tools().iter();
    let has_no_schema = tools.any(|tool| tool.name == call.name && tool.parameters.is_none());
    let arguments = call.parsed_arguments();

    if has_no_schema && is_client_tool(&call.name) {
        return with_fields(&arguments, json!({"type": format!("{}_call", call.name)}));
    }
    if has_no_schema && !arguments.is_object() {
        return json!({"type": "custom_tool_call", "name": call.name, "input": arguments_text(call)});
    }
    json!({"type": "function_call", "name": call.name, "arguments": arguments_text(call)})
}

fn reasoning_summary(text: &str) -> Json {
    if text.is_empty() {
        return json!([]);
    }
    json!([{"type": "summary_text", "text": text}])
}

/// Whether an item is a call of one of the provider's own tools, such as web search.
fn is_hosted_tool_call(item: &Json) -> bool {
    let kind = item["type"].as_str().unwrap_or_default();
    kind.ends_with("_call") && item["id"].is_string()
}
