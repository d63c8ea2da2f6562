//! A request to a model, in no provider's shape.

use backtrail_domain::{Prompt, ToolSpec};

use crate::wire::Wire;
use crate::wire_format::Operation;

/// What a client asks of a model.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Request {
    pub model: String,
    pub prompt: Prompt,
    pub max_tokens: Option<u64>,
    pub temperature: Option<f64>,
    /// How hard the model is to think, in the provider's own word, such as `low` or `high`.
    pub reasoning_effort: Option<String>,
    /// The API to call, where the provider has several.
    #[doc(hidden)]
    pub wire: Option<Wire>,
    /// Later requests will repeat this one's prompt, so the provider is asked to cache it.
    #[doc(hidden)]
    pub caches_prompt: bool,
    /// The reply is to hold all that the provider wants back with it, and to say if it is whole.
    #[doc(hidden)]
    pub wants_full_reply: bool,
    pub stream: bool,
    /// Chat Completions streams its usage only when asked to.
    pub stream_usage: bool,
    #[doc(hidden)]
    pub operation: Operation,
    /// For embeddings: how long the vectors are to be, and how they are to be written.
    pub(crate) dimensions: Option<u64>,
    pub(crate) vector_encoding: VectorEncoding,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum VectorEncoding {
    #[default]
    Numbers,
    Base64,
}

impl Request {
    pub fn new(model: impl Into<String>, prompt: Prompt) -> Self {
        Self {
            model: model.into(),
            prompt,
            ..Self::default()
        }
    }

    pub(crate) fn tools(&self) -> &[ToolSpec] {
        self.prompt.tools.as_deref().unwrap_or_default()
    }
}
