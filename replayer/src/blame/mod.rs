//! Finds by experiment the step after which a run can no longer be saved.
//!
//! Invariant: nothing here forks or calls a model. The caller makes the forks, and tells how they ended.

mod sample;
mod search;

pub use self::sample::{Sample, interval};
pub use self::search::{Conclusion, Count, Search};
