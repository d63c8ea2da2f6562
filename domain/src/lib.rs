//! The types that every Backtrail crate shares.
//!
//! Telemetry types ([`Span`], [`LogRecord`]) hold everything that OTLP can carry, so nothing is
//! lost between the wire and the store. [`Run`] and its parts are derived from them.
//! Nothing here reads a clock, a file or the network.

mod cause;
mod filing;
mod finding;
mod id;
#[doc(hidden)]
pub mod json;
mod key;
mod message;
#[doc(hidden)]
pub mod names;
mod note;
#[cfg(feature = "openapi")]
mod openapi;
mod overview;
mod query;
#[doc(hidden)]
pub mod recent;
mod run;
mod step;
mod step_id;
mod telemetry;
#[doc(hidden)]
pub mod text;
mod value;

#[doc(hidden)]
pub use cause::Cause;
pub use finding::{Exception, Finding, FindingKind};
pub use id::{InvalidId, SpanId, TraceId};
pub use key::Key;
pub use message::{
    Message, ModelError, Part, Prompt, Reply, Role, ToolRequest, ToolResult, ToolSpec, Usage,
};
pub use note::{Mark, Note};
#[doc(hidden)]
pub use overview::{Group, GroupOrder, Overview, Sightings, Tally, TrendPoint, bucket_width_ms};
#[doc(hidden)]
pub use query::{Cursor, Facet, Label, ORIGINAL, Page, RunQuery, SortKey, Stats};
#[doc(hidden)]
pub use run::is_clock_time;
pub use run::{CallTotals, LinkKind, Outcome, Replayability, Run, RunLink, Summary, Write};
pub use step::{Billing, Call, ModelCall, Step, Timing, ToolCall};
pub use step_id::StepId;
pub use telemetry::{
    Batch, EntityRef, Event, Link, LogRecord, Origin, Resource, Scope, Span, Status, Trace,
};
pub use value::{Attributes, Text, Value};

/// Any JSON value.
pub type Json = serde_json::Value;
