//! OpenAI Chat Completions, which most other providers serve too.

mod dump;
mod messages;
mod reasoning;
mod stream;

use backtrail_domain::{Json, Part, Reply, ToolSpec, Usage};
use serde_json::json;

use super::encoding::{Ending, parameters};
use super::{decoding, openai};
use crate::error::{ApiError, WireError};
use crate::fields::{list_or_null, true_or_null, without_nulls};
use crate::finish::REFUSAL;
use crate::framing::Framing;
use crate::request::Request;
use crate::wire_format::{Address, Api, Operation, Provider, Route, WireFormat};

#[derive(Debug)]
pub(crate) struct OpenAiChat;

impl OpenAiChat {
    pub(crate) const PATH: &str = "/chat/completions";
}

impl WireFormat for OpenAiChat {
    fn api(&self) -> Api {
        Api {
            name: "OpenAI Chat Completions",
            provider: Provider::OpenAi,
            operation: Operation::Generate,
            conversation_field: "messages",
        }
    }

    fn route(&self, address: Address<'_>) -> Option<Route> {
        openai::route(address, Self::PATH, Framing::SseUntilDone)
    }

    fn path(&self, _request: &Request) -> String {
        Self::PATH.to_owned()
    }

    fn decode_request(&self, body: &Json) -> Result<Request, WireError> {
        decoding::request(self.api(), body)
    }

    fn encode_request(&self, request: &Request) -> Json {
        let mut body = json!({
            "model": request.model,
            "messages": messages::encode(request.prompt.messages()),
            "tools": list_or_null(request.tools().iter().map(tool)),
            "max_completion_tokens": request.max_tokens,
            "temperature": request.temperature,
            "reasoning_effort": request.reasoning_effort,
            "stream": true_or_null(request.stream),
        });
        if request.stream {
            body["stream_options"] = json!({"include_usage": true});
        }
        without_nulls(body)
    }

    fn decode_reply(&self, response: &Json) -> Result<Reply, WireError> {
        decoding::reply(response, "choices")
    }

    fn complete_reply(&self, reply: &mut Reply, response: &Json, _request: &Request) {
        let message = &response["choices"][0]["message"];
        if message["refusal"]
            .as_str()
            .is_some_and(|text| !text.is_empty())
        {
            reply.finish_reason = Some(REFUSAL.to_owned());
        }
        reply.parts.extend(reasoning::echo_of(message));
    }

    fn encode_reply(&self, reply: &Reply, _request: &Request, created_unix: u64) -> Json {
        let mut message = messages::assistant(&reply.parts, reply.id.as_deref());
        if let Some(reasoning) = reasoning_text(&reply.parts) {
            message["reasoning_content"] = reasoning.into();
        }
        if Ending::of(reply) == Ending::Refused {
            message["refusal"] = message["content"].take();
        }
        let finish_reason = match Ending::of(reply) {
            Ending::Done | Ending::Refused => "stop",
            Ending::ToolCalls => "tool_calls",
            Ending::Length => "length",
            Ending::Filtered => "content_filter",
        };
        json!({
            "id": reply.id,
            "object": "chat.completion",
            "created": created_unix,
            "model": reply.model,
            "choices": [{
                "index": 0,
                "message": message,
                "logprobs": null,
                "finish_reason": finish_reason,
            }],
            "usage": usage(reply.usage.unwrap_or_default()),
        })
    }

    fn restore_response(&self, dump: &Json, _reply: &Reply) -> Option<Json> {
        dump::to_response(dump)
    }

    fn split_stream(&self, response: &Json, request: &Request) -> Vec<Json> {
        stream::split(response, request)
    }

    fn join_stream(&self, events: &[Json]) -> Result<Json, WireError> {
        stream::join(events)
    }

    fn encode_error(&self, error: &ApiError) -> Json {
        openai::error_body(error)
    }
}

fn tool(tool: &ToolSpec) -> Json {
    let function = without_nulls(json!({
        "name": tool.name,
        "description": tool.description,
        "parameters": parameters(tool),
    }));
    json!({"type": "function", "function": function})
}

fn reasoning_text(parts: &[Part]) -> Option<String> {
    let mut text: Option<String> = None;
    for part in parts {
        if let Part::Reasoning { content, .. } = part {
            text.get_or_insert_default().push_str(content);
        }
    }
    text
}

fn usage(usage: Usage) -> Json {
    json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.total(),
        "prompt_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
        },
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    })
}
