//! The model APIs, one module each, and what several of them share.

mod decoding;
mod encoding;
mod openai;
mod paths;
mod signatures;

mod anthropic;
mod bedrock;
mod chat;
mod embeddings;
mod gemini;
mod responses;
mod token_count;

pub(crate) use self::anthropic::AnthropicMessages;
use self::bedrock::BedrockConverse;
pub(crate) use self::bedrock::status_of as bedrock_status_of;
pub(crate) use self::chat::OpenAiChat;
use self::embeddings::OpenAiEmbeddings;
use self::gemini::{GeminiEmbeddings, GeminiGenerate};
pub(crate) use self::responses::OpenAiResponses;
pub use self::signatures::is_signed_reasoning;
use self::token_count::TokenCount;
use crate::wire_format::WireFormat;

/// Every API that is served. No two take the same address.
pub(crate) static FORMATS: &[&dyn WireFormat] = &[
    &OpenAiChat,
    &OpenAiResponses,
    &AnthropicMessages,
    &GeminiGenerate,
    &BedrockConverse,
    &OpenAiEmbeddings,
    &GeminiEmbeddings::Single,
    &GeminiEmbeddings::Batch,
    &GeminiEmbeddings::VertexPredict,
    &TokenCount::OpenAi,
    &TokenCount::Anthropic,
    &TokenCount::Gemini,
    &TokenCount::Bedrock,
];
