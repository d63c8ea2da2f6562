//! Takes telemetry in, from the network and from files, and keeps the store's runs up to date.
//!
//! Invariant: every record reaches the store through [`Collector::ingest`], so it is redacted and
//! deduplicated the same way whatever brought it.

// Internal to the `backtrail` binary: not a stable interface.
#![doc(hidden)]

mod analyser;
mod collector;
pub mod import;
mod markdown;
mod metrics;
pub mod otlp;
mod receive;
mod recordings;
mod redact;
mod retention;
mod webhook;

pub use collector::{Collector, Options, traces_of};
pub use markdown::to_markdown;
pub use receive::{Limits, Sink, refusal, routes};
pub use redact::{Redaction, RedactionMode, Redactor};
pub use retention::Retention;
