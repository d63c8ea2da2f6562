//! Drives a recorded run again: as it was (a replay), or changed from a checkpoint on (a fork).
//! A recording goes in and a [`Trial`] comes out.
//!
//! Invariants: a request that does not match the recording is never answered from it, nothing is
//! sent to a live model except in a fork or on a route that the user named, and the recording is
//! never changed. New spans are given back; the caller stores them.

// Internal to the `backtrail` binary: not a stable interface.
#![doc(hidden)]

pub mod blame;
mod checkpoint;
mod drive;
mod edits;
mod error;
mod harness;
mod plan;
mod process;
mod program;
mod recorded_answer;
mod report;
mod seal;
mod spans;
pub mod suite;
mod tool_server;
mod tools;

pub use checkpoint::Checkpoint;
pub use drive::{Driver, check, fork, replay};
pub use error::ReplayError;
pub use harness::Live;
pub use plan::{EndingRule, Fork, OnChange, Pace, Pacer, Plan};
pub use process::{ProgramEnd, Streams, supervise_if_asked};
pub use program::{Confinement, Launch, Program, install_hooks, tools_asked_for};
pub use report::{Divergence, DivergenceKind, Report, Trial, Verdict};
pub use tool_server::ToolServer;
pub use tools::FunctionCall;
