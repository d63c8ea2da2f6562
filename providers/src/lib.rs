//! Model providers' formats, to and from Backtrail's messages.
//!
//! [`Wire`] encodes and decodes the HTTP bodies of a model API, for either end of the connection.
//!
//! Inside, each API is one module of `apis` that implements `WireFormat`, and an `Endpoint` is an
//! API as it is served at some address. They all read messages through `shapes`, as the analysis of
//! a trace does, so a replay compares like with like. Nothing here does I/O.

mod answer_rules;
mod apis;
mod echo;
mod endpoint;
mod error;
mod failure;
mod fields;
mod finish;
mod framing;
mod request;
#[doc(hidden)]
pub mod shapes;
mod wire;
mod wire_format;

#[doc(hidden)]
pub use answer_rules::{AnswerRules, ResponseFormat, ResponseSchema, ToolChoice};
#[doc(hidden)]
pub use apis::is_signed_reasoning;
#[doc(hidden)]
pub use echo::is_echo;
#[doc(hidden)]
pub use endpoint::{Endpoint, HttpResponse};
#[doc(hidden)]
pub use error::ApiError;
pub use error::WireError;
#[doc(hidden)]
pub use failure::Failure;
#[doc(hidden)]
pub use finish::Finish;
#[doc(hidden)]
pub use framing::Framing;
pub use request::Request;
pub use wire::Wire;
#[doc(hidden)]
pub use wire_format::{Address, Api, Operation, Provider, Route, WireFormat};
