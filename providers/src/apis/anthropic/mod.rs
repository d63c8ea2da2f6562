//! Anthropic Messages.

mod blocks;
mod cache;
mod stream;

use backtrail_domain::{Json, Reply, ToolSpec, Usage};
use serde_json::json;

use super::encoding::{Ending, parameters};
use super::{decoding, signatures};
use crate::error::{ApiError, WireError};
use crate::fields::{list_or_null, true_or_null, with_fields, without_nulls};
use crate::framing::Framing;
use crate::request::Request;
use crate::wire_format::{Address, Api, Operation, Provider, Route, WireFormat};

/// The API requires a limit.
const DEFAULT_MAX_TOKENS: u64 = 4096;

/// Stop reasons for which there is no [`Ending`] of their own.
const OWN_STOP_REASONS: &[&str] = &[
    "pause_turn",
    "stop_sequence",
    "compaction",
    "model_context_window_exceeded",
];

#[derive(Debug)]
pub(crate) struct AnthropicMessages;

impl AnthropicMessages {
    pub(crate) const PATH: &str = "/v1/messages";
}

impl WireFormat for AnthropicMessages {
    fn api(&self) -> Api {
        Api {
            name: "Anthropic Messages",
            provider: Provider::Anthropic,
            operation: Operation::Generate,
            conversation_field: "messages",
        }
    }

    fn route(&self, address: Address<'_>) -> Option<Route> {
        // OpenAI's Assistants API has `/threads/{id}/messages`.
        if !address.path.ends_with("/messages") || address.path.contains("/threads/") {
            return None;
        }
        Some(Route::new(Framing::NamedSse))
    }

    fn path(&self, _request: &Request) -> String {
        Self::PATH.to_owned()
    }

    fn decode_request(&self, body: &Json) -> Result<Request, WireError> {
        decoding::request(self.api(), body)
    }

    fn encode_request(&self, request: &Request) -> Json {
        let (_instructions, conversation) = request.prompt.split_instructions();
        let mut body = json!({ "model": request.model,
            "max_tokens": request.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            "system": request.prompt.instructions(),
            "messages": blocks::messages(conversation),
            "tools": list_or_null(request.tools().iter().map(tool)),
            "temperature": request.temperature,
            "stream": true_or_null(request.stream),
        });
        if let Some(effort) = &request.reasoning_effort {
            body["output_config"] = json!({"effort": effort});
        }
        if request.caches_prompt {
            cache::mark_prefix(&mut body);
        }
        without_nulls(body)
    }

    fn remove_unverifiable(&self, body: &mut Json, is_stale: &dyn Fn(&str) -> bool) {
        signatures::remove_unverifiable(body, is_stale, blocks::signature);
    }

    fn decode_reply(&self, response: &Json) -> Result<Reply, WireError> {
        decoding::reply(response, "content")
    }

    fn encode_reply(&self, reply: &Reply, _request: &Request, _created_unix: u64) -> Json {
        json!({
            "id": reply.id,
            "type": "message",
            "role": "assistant",
            "model": reply.model,
            "content": blocks::encode(&reply.parts, reply.id.as_deref()),
            "stop_reason": stop_reason(reply),
            "stop_sequence": null,
            "usage": usage(reply.usage.unwrap_or_default()),
        })
    }

    fn restore_response(&self, dump: &Json, _reply: &Reply) -> Option<Json> {
        let is_finished = dump["type"] == "message" && dump["stop_reason"].is_string();
        if !is_finished {
            return None;
        }
        let content: Json = dump["content"]
            .as_array()?
            .iter()
            .map(blocks::restore)
            .collect();
        Some(with_fields(dump, json!({"content": content})))
    }

    fn split_stream(&self, response: &Json, _request: &Request) -> Vec<Json> {
        stream::split(response)
    }

    fn join_stream(&self, events: &[Json]) -> Result<Json, WireError> {
        stream::join(events)
    }

    fn encode_error(&self, error: &ApiError) -> Json {
        let usual_kind = match error.status {
            401 => "authentication_error",
            429 => "rate_limit_error",
            400..500 => "invalid_request_error",
            _ => "api_error",
        };
        let kind = error.kind.as_deref().unwrap_or(usual_kind);
        let fields = json!({
            "type": kind,
            "message": error.message,
            "error_code": error.code,
            "details": error.details,
        });
        without_nulls(json!({
            "type": "error",
            "error": without_nulls(fields),
            "request_id": error.request_id,
        }))
    }
}

fn stop_reason(reply: &Reply) -> &'static str {
    if let Some(reason) = Ending::recorded_among(reply, OWN_STOP_REASONS) {
        return reason;
    }
    match Ending::of(reply) {
        Ending::Done => "end_turn",
        Ending::ToolCalls => "tool_use",
        Ending::Length => "max_tokens",
        Ending::Refused | Ending::Filtered => "refusal",
    }
}

fn tool(tool: &ToolSpec) -> Json {
    without_nulls(json!({
        "name": tool.name,
        "description": tool.description,
        "input_schema": parameters(tool),
    }))
}

/// Anthropic's input count leaves the cache out.
fn usage(usage: Usage) -> Json {
    json!({
        "input_tokens": usage.input.saturating_sub(usage.cached()),
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "output_tokens": usage.output,
    })
}
