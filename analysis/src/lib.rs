//! Reads spans as an agent's run: its steps, totals, outcome and findings.
//!
//! Invariants: nothing here does I/O or reads a clock, and the result does not depend on the order
//! in which records arrive. A broken trace still gives a run, with its problems listed.

// Internal to the `backtrail` binary: not a stable interface.
#![doc(hidden)]

mod additions;
mod assemble;
mod compare;
mod detect;
mod dialect;
mod diff;
mod error_text;
mod facts;
mod prices;
mod reader;
mod reading;
mod recording;
mod settings;
mod tree;
mod view;

pub use compare::{
    Comparison, Difference, Rule, Volatile, bare_model, compare_prompts, equivalent,
    is_media_left_out,
};
pub use detect::{StallRules, StallWatch, Thresholds, repeated_across};
pub use dialect::{Document, Retrieval, SideCall};
pub use diff::{Change, Pair, RunDiff, diff};
pub use prices::{Price, plain_model_name};
pub use reader::RunReader;
pub use reading::SpanWork;
pub use recording::Recording;
pub use settings::{Clock, Settings};
pub use tree::SpanTree;

/// Raise this when the same spans would now give another summary: stores then rebuild theirs.
/// The snapshot in `service/tests/service/summaries.rs` checks that for the corpus.
const VERSION: u32 = 7;
