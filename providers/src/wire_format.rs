//! What Backtrail must know of a model API to be its client, its server or a gateway to it.
//!
//! A *response* is always the whole answer in the API's own JSON, and a *reply* is the same answer
//! in our terms. A stream is a response cut into events.

use std::fmt::Debug;

use backtrail_domain::{Json, Reply};

use crate::error::{ApiError, WireError};
use crate::framing::Framing;
use crate::request::Request;

/// One model API. To add one, implement this in a module of `apis` and list it there.
///
/// Bodies come from outside, so no method may panic on JSON of an unexpected shape.
pub trait WireFormat: Debug + Sync {
    fn api(&self) -> Api;

    /// What an address says about a call, or `None` if it is not this API's.
    fn route(&self, address: Address<'_>) -> Option<Route>;

    /// Where to send a request: what follows the provider's usual base URL.
    fn path(&self, request: &Request) -> String;

    /// Reads a request's body. [`Endpoint`](crate::Endpoint) adds what its address says.
    fn decode_request(&self, body: &Json) -> Result<Request, WireError>;

    /// A body that the provider accepts. What this API cannot carry is left out.
    fn encode_request(&self, request: &Request) -> Json;

    /// Removes from a program's own request body what the provider would refuse: ids and
    /// signatures that [`encode_reply`](Self::encode_reply) made up, and reasoning whose signature
    /// `is_stale` because the messages before it were edited.
    fn remove_unverifiable(&self, _body: &mut Json, _is_stale: &dyn Fn(&str) -> bool) {}

    fn decode_reply(&self, response: &Json) -> Result<Reply, WireError>;

    /// Adds to a decoded reply what a client needs to go on from it: what the provider wants back
    /// with it, and a finish reason that the response gives only in another form.
    fn complete_reply(&self, _reply: &mut Reply, _response: &Json, _request: &Request) {}

    /// Builds a response. It lacks whatever a [`Reply`] cannot hold, such as citations.
    fn encode_reply(&self, reply: &Reply, request: &Request, created_unix: u64) -> Json;

    /// The provider's own response, from an SDK's dump of it in a trace. `None` if the dump is not
    /// a finished response of this API. `reply` is what else the trace says of the answer.
    fn restore_response(&self, _dump: &Json, _reply: &Reply) -> Option<Json> {
        None
    }

    /// The events that add up to a response. The default suits an API that does not stream.
    fn split_stream(&self, response: &Json, _request: &Request) -> Vec<Json> {
        vec![response.clone()]
    }

    /// The response that a stream's events add up to.
    fn join_stream(&self, events: &[Json]) -> Result<Json, WireError> {
        events.last().cloned().ok_or(WireError::CutShort)
    }

    /// The body of an error response.
    fn encode_error(&self, error: &ApiError) -> Json;
}

/// The fixed facts about an API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Api {
    /// As people call it, such as "OpenAI Responses".
    pub name: &'static str,
    pub provider: Provider,
    pub operation: Operation,
    /// The request field that holds the conversation, or the texts to embed.
    pub conversation_field: &'static str,
}

/// Who defined an API. Others may serve it too, as Azure does OpenAI's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Provider {
    OpenAi,
    Anthropic,
    Gemini,
    Bedrock,
}

/// What a call asks for. Every operation is a [`Request`] and a [`Reply`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Operation {
    #[default]
    Generate,
    /// The prompt has a user message for each text, and the reply a part for each vector.
    Embed,
    /// The reply has no parts, and the count is its usage's `input`.
    CountTokens,
}

/// The path and query of an HTTP request.
#[derive(Clone, Copy, Debug)]
pub struct Address<'a> {
    /// With no slash at its end.
    pub path: &'a str,
    pub query: &'a str,
}

impl<'a> Address<'a> {
    pub fn parse(path_and_query: &'a str) -> Self {
        let (path, query) = path_and_query
            .split_once('?')
            .unwrap_or((path_and_query, ""));
        Self {
            path: path.trim_end_matches('/'),
            query,
        }
    }
}

/// What an address says about a call, beyond which API it is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// The model, or Azure's deployment, where the path names it.
    pub model: Option<String>,
    /// Whether the path asks for a stream. In other APIs the body does.
    pub streams: bool,
    /// How a stream is written.
    pub framing: Framing,
}

impl Route {
    /// For an address that leaves the model and streaming to the body.
    pub fn new(framing: Framing) -> Self {
        Self {
            model: None,
            streams: false,
            framing,
        }
    }

    /// For an address that names the model, and does not stream.
    pub(crate) fn to_model(model: String) -> Self {
        Self {
            model: Some(model),
            ..Self::new(Framing::Sse)
        }
    }

    /// For an address that names the model, and streams.
    pub(crate) fn streaming_from(model: String, framing: Framing) -> Self {
        Self {
            model: Some(model),
            streams: true,
            framing,
        }
    }
}
