//! OpenAI Responses.

mod dump;
mod items;
mod reasoning;
mod stream;
mod unverifiable;

use backtrail_domain::{Json, Part, Reply, ToolSpec, Usage, json};
use serde_json::json;

use super::encoding::{Ending, parameters};
use super::{decoding, openai};
use crate::error::{ApiError, WireError};
use crate::fields::{list_or_null, true_or_null, without_nulls};
use crate::finish::{Finish, REFUSAL};
use crate::framing::Framing;
use crate::request::Request;
use crate::wire_format::{Address, Api, Operation, Provider, Route, WireFormat};

#[derive(Debug)]
pub(crate) struct OpenAiResponses;

impl OpenAiResponses {
    pub(crate) const PATH: &str = "/responses";
}

impl WireFormat for OpenAiResponses {
    fn api(&self) -> Api {
        Api {
            name: "OpenAI Responses",
            provider: Provider::OpenAi,
            operation: Operation::Generate,
            conversation_field: "input",
        }
    }

    fn route(&self, address: Address<'_>) -> Option<Route> {
        openai::route(address, Self::PATH, Framing::NamedSse)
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
            "instructions": request.prompt.instructions(),
            "input": items::input(conversation, &request.model),
            "tools": list_or_null(request.tools().iter().map(tool)),
            "max_output_tokens": request.max_tokens,
            "temperature": request.temperature,
            "stream": true_or_null(request.stream),
        });
        if let Some(effort) = &request.reasoning_effort {
            body["reasoning"] = json!({"effort": effort});
            // OpenAI gives this unasked. Some other servers do not.
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if request.wants_full_reply {
            // The client keeps the whole conversation, so nothing depends on the provider's copy.
            body["store"] = false.into();
        }
        without_nulls(body)
    }

    fn remove_unverifiable(&self, body: &mut Json, _is_stale: &dyn Fn(&str) -> bool) {
        unverifiable::remove(body);
    }

    fn decode_reply(&self, response: &Json) -> Result<Reply, WireError> {
        decoding::reply(response, "output")
    }

    fn complete_reply(&self, reply: &mut Reply, response: &Json, request: &Request) {
        let output = json::items(&response["output"]);
        let mut contents = output.iter().flat_map(|item| json::items(&item["content"]));
        if contents.any(|content| content["type"] == "refusal") {
            reply.finish_reason = Some(REFUSAL.to_owned());
        } else if response["status"] == "incomplete" && Finish::of(reply) == Finish::Whole {
            reply.finish_reason = Some("incomplete".to_owned());
        }

        // The echo has the encrypted reasoning, under the id that it is valid with.
        for part in &mut reply.parts {
            if let Part::Reasoning { signature, .. } = part {
                *signature = None;
            }
        }
        reply
            .parts
            .extend(reasoning::echo_of(output, &request.model));
    }

    fn encode_reply(&self, reply: &Reply, request: &Request, created_unix: u64) -> Json {
        let mut response = json!({
            "id": reply.id,
            "object": "response",
            "created_at": created_unix,
            "status": "completed",
            "error": null,
            "incomplete_details": null,
            "instructions": null,
            "metadata": {},
            "model": reply.model,
            "output": items::output(reply, request),
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": [],
            "usage": usage(reply.usage.unwrap_or_default()),
        });
        if let Some(reason) = incomplete_reason(reply) {
            response["status"] = "incomplete".into();
            response["incomplete_details"] = json!({"reason": reason});
        }
        response
    }

    fn restore_response(&self, dump: &Json, _reply: &Reply) -> Option<Json> {
        dump::to_response(dump)
    }

    fn split_stream(&self, response: &Json, _request: &Request) -> Vec<Json> {
        stream::split(response)
    }

    fn join_stream(&self, events: &[Json]) -> Result<Json, WireError> {
        stream::join(events)
    }

    fn encode_error(&self, error: &ApiError) -> Json {
        openai::error_body(error)
    }
}

fn tool(tool: &ToolSpec) -> Json {
    without_nulls(json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": parameters(tool),
        // This API is strict by default, and then refuses most ordinary schemas.
        "strict": false,
    }))
}

fn incomplete_reason(reply: &Reply) -> Option<&'static str> {
    match Ending::of(reply) {
        Ending::Length => Some("max_output_tokens"),
        Ending::Filtered => Some("content_filter"),
        Ending::Done | Ending::ToolCalls | Ending::Refused => None,
    }
}

fn usage(usage: Usage) -> Json {
    json!({
        "input_tokens": usage.input,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.total(),
    })
}
