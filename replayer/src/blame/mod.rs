//! Finds by experiment the step after which a run can no longer be saved.
//!
//! Invariant: nothing here forks or calls a model. The caller makes the forks, and tells how they ended.

mod sample;
mod search;

pub use self::sample::{Sample, interval, is_well_as_recorded};
pub use self::search::{Conclusion, Count, Search};
