//! The public front of the wire formats.

use backtrail_domain::{Json, ModelError, Reply, json};

use crate::apis::{AnthropicMessages, OpenAiChat, OpenAiResponses};
use crate::endpoint::Endpoint;
use crate::error::{self, WireError};
use crate::framing::Framing;
use crate::request::Request;
use crate::wire_format::{Route, WireFormat};

/// The HTTP bodies of a model API, for both ends of the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wire {
    OpenAiChat,
    OpenAiResponses,
    AnthropicMessages,
}

impl Wire {
    const ALL: [Self; 3] = [
        Self::OpenAiChat,
        Self::OpenAiResponses,
        Self::AnthropicMessages,
    ];

    /// The API served at `path`, whatever prefix a base URL adds.
    pub fn for_path(path: &str) -> Option<Self> {
        Self::of(Endpoint::at(path)?.format)
    }

    /// The variant that stands for a format, if one does.
    #[doc(hidden)]
    pub fn of(format: &dyn WireFormat) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|wire| wire.format().api() == format.api())
    }

    #[doc(hidden)]
    pub fn format(self) -> &'static dyn WireFormat {
        match self {
            Self::OpenAiChat => &OpenAiChat,
            Self::OpenAiResponses => &OpenAiResponses,
            Self::AnthropicMessages => &AnthropicMessages,
        }
    }

    /// This API at its usual address.
    #[doc(hidden)]
    pub fn endpoint(self) -> Endpoint {
        let framing = match self {
            Self::OpenAiChat => Framing::SseUntilDone,
            Self::OpenAiResponses | Self::AnthropicMessages => Framing::NamedSse,
        };
        Endpoint {
            format: self.format(),
            route: Route::new(framing),
        }
    }

    /// What follows the provider's usual base URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::OpenAiChat => OpenAiChat::PATH,
            Self::OpenAiResponses => OpenAiResponses::PATH,
            Self::AnthropicMessages => AnthropicMessages::PATH,
        }
    }

    /// The request field that holds the conversation.
    pub fn conversation_field(self) -> &'static str {
        self.format().api().conversation_field
    }

    pub fn encode_request(self, request: &Request) -> Json {
        self.format().encode_request(request)
    }

    pub fn decode_request(self, body: &Json) -> Result<Request, WireError> {
        self.format().decode_request(body)
    }

    /// The whole response. Ids that the reply lacks are derived from `reply.id`.
    pub fn encode_reply(self, reply: &Reply, created_unix: u64) -> Json {
        self.format()
            .encode_reply(reply, &Request::default(), created_unix)
    }

    /// A whole response as the server-sent events that add up to it.
    pub fn encode_stream(self, response: &Json, request: &Request) -> String {
        let events = self.format().split_stream(response, request);
        let chunks = self.endpoint().route.framing.write(&events);
        String::from_utf8_lossy(&chunks.concat()).into_owned()
    }

    /// The whole response that a body holds, plain or streamed.
    pub fn read_response(self, body: &str) -> Result<Json, WireError> {
        self.endpoint().read_response(body.as_bytes())
    }

    pub fn decode_reply(self, body: &str) -> Result<Reply, WireError> {
        self.format().decode_reply(&self.read_response(body)?)
    }

    /// As [`Self::decode_reply`], for the client that sent `request`.
    #[doc(hidden)]
    pub fn decode_reply_to(self, request: &Request, body: &str) -> Result<Reply, WireError> {
        let response = self.read_response(body)?;
        let mut reply = self.format().decode_reply(&response)?;
        if request.wants_full_reply {
            self.format().complete_reply(&mut reply, &response, request);
        }
        Ok(reply)
    }

    pub fn encode_error(self, error: &ModelError) -> Json {
        self.format().encode_error(&error.into())
    }

    /// What an error body says, in any provider's shape.
    pub fn error_message(body: &str) -> String {
        error::message_in(body)
    }

    /// Whether an error body says that the account's credit is used up. That comes with the status
    /// of a rate limit, but lasts until someone pays.
    #[doc(hidden)]
    pub fn is_out_of_quota(body: &str) -> bool {
        let error = &json::decode(body)["error"];
        error["type"] == "insufficient_quota" || error["code"] == "insufficient_quota"
    }
}
