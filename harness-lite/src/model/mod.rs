//! What the loop needs of a model.

mod http;

use std::sync::Arc;
use std::time::Duration;

use backtrail_domain::{ModelError, Reply};
use backtrail_providers::{Request, Wire};
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

pub use self::http::HttpModel;

/// A language model. A closure from a request to a reply is one.
pub trait Model: Send + Sync {
    /// Makes one attempt. The harness does the retrying.
    fn complete(&self, request: &Request) -> Result<Reply, ModelFailure>;

    fn provider(&self) -> Provider {
        Provider::OpenAi
    }

    /// A key that must never reach a journal or a span.
    fn secret(&self) -> Option<&str> {
        None
    }
}

impl<F: Fn(&Request) -> Result<Reply, ModelFailure> + Send + Sync> Model for F {
    fn complete(&self, request: &Request) -> Result<Reply, ModelFailure> {
        self(request)
    }
}

impl Model for Arc<dyn Model> {
    fn complete(&self, request: &Request) -> Result<Reply, ModelFailure> {
        self.as_ref().complete(request)
    }

    fn provider(&self) -> Provider {
        self.as_ref().provider()
    }

    fn secret(&self) -> Option<&str> {
        self.as_ref().secret()
    }
}

/// One failed attempt to call a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelFailure {
    pub error: ModelError,
    /// The wait that the server asked for.
    pub retry_after: Option<Duration>,
    /// No attempt can work until someone pays, whatever the status says.
    is_out_of_quota: bool,
}

impl ModelFailure {
    /// `status` is the HTTP status, or `None` when there was no usable answer.
    pub fn new(status: Option<u16>, message: impl Into<String>) -> Self {
        Self {
            error: ModelError {
                status,
                message: message.into(),
            },
            retry_after: None,
            is_out_of_quota: false,
        }
    }

    /// Whether another attempt may work: after no answer, a timeout, a conflict, a rate limit or a
    /// fault of the server.
    pub(crate) fn is_transient(&self) -> bool {
        !self.is_out_of_quota && matches!(self.error.status, None | Some(408 | 409 | 429 | 500..))
    }
}

/// Whose API a model speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Provider {
    OpenAi,
    Anthropic,
}

impl Provider {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The provider whose API this wire format is.
    pub fn of(wire: Wire) -> Self {
        match wire {
            Wire::AnthropicMessages => Self::Anthropic,
            _ => Self::OpenAi,
        }
    }

    fn wire_for(self, request: &Request) -> Wire {
        match self {
            Self::OpenAi => request.wire.unwrap_or(Wire::OpenAiChat),
            Self::Anthropic => Wire::AnthropicMessages,
        }
    }

    fn default_base_url(self) -> &'static str {
        match self {
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Anthropic => "https://api.anthropic.com",
        }
    }
}

/// Which of OpenAI's APIs a model is called through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// Chat Completions, which most other providers serve too.
    #[default]
    Chat,
    Responses,
}

impl Api {
    pub(crate) fn is_chat(&self) -> bool {
        *self == Self::Chat
    }

    /// `None` leaves the choice to the provider.
    pub(crate) fn wire(self) -> Option<Wire> {
        match self {
            Self::Chat => None,
            Self::Responses => Some(Wire::OpenAiResponses),
        }
    }
}
