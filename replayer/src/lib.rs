//! Drives a recorded run again: as it was (a replay), or changed from a checkpoint on (a fork).
//!
//! Invariants: a request that does not match the recording is never answered from it, nothing is
//! sent to a live model except in a fork or on a route that the user named, and the recording is
//! never changed. New spans are given back; the caller stores them.

// Internal to the `backtrail` binary: not a stable interface.
#![doc(hidden)]

mod checkpoint;
mod conversation;
mod harness;
mod plan;
mod program;
mod report;
mod spans;
mod suite;
mod tool_server;
mod tools;

pub use checkpoint::Checkpoint;
pub use conversation::fork_without_program;
pub use harness::{Live, fork_harness, replay_harness};
pub use plan::{Fork, Pacer, Plan, ReplayError};
pub use program::{Endpoint, tools_asked_for};
pub use report::{Divergence, Replayed, Report, Verdict};
pub use suite::{Case, Suite, junit};
pub use tool_server::ToolServer;
