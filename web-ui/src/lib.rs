//! The pages and the JSON API, behind one guard together with the OTLP routes.
//!
//! Invariants: trace text is never markup, and the server runs only the models and agents that its
//! [`Operator`] gives it, never an address or a command from a trace or a request.

// Internal to the `backtrail` binary: not a stable interface.
#![doc(hidden)]
#![recursion_limit = "256"]

mod api;
mod app;
mod assets;
mod error;
mod guard;
mod pages;
mod params;
mod parts;
mod tables;

pub use app::{App, Operator, router};
pub use guard::Access;
pub use tables::export_parquet;
