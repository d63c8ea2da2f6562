//! Pieces that several pages share.

pub(crate) mod chart;
pub(crate) mod content;
pub(crate) mod elements;
pub(crate) mod escape;
pub(crate) mod forms;
pub(crate) mod labels;
pub(crate) mod layout;
mod markdown;
pub(crate) mod media;
pub(crate) mod picker;
pub(crate) mod sparkline;
pub(crate) mod steps;
pub(crate) mod word_diff;
