//! The versions of the loop's rules.
//!
//! A run resumes and replays under the rules that it began with, since the stall guard's warnings
//! enter its prompts. So a change to what the loop decides or says is a new version.

use backtrail_analysis::StallRules;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Rules {
    /// Those of the first release, whose definitions name no version.
    #[default]
    #[serde(rename = "1")]
    First,
    /// These have the second version of the stall guard. Finish reasons are read, reasoning goes back as it came,
    /// prompts are cached, images reach the model, and a token cap holds for sub-agents.
    #[serde(rename = "2")]
    Second,
}

impl Rules {
    /// For a new run.
    pub const LATEST: Self = Self::Second;

    pub(crate) fn is_first(&self) -> bool {
        *self == Self::First
    }

    pub(crate) fn for_stalls(self) -> StallRules {
        match self {
            Self::First => StallRules::First,
            Self::Second => StallRules::Second,
        }
    }
}
