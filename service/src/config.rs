//! What the user can configure about storing, analysing and querying runs.

use backtrail_analysis::Settings;
use backtrail_collector::{Limits, Redaction};
use backtrail_store::SqlLimits;
use serde::{Deserialize, Serialize};

use crate::gateway::GatewayConfig;

#[derive(Clone, Default)]
pub struct Config {
    pub analysis: Settings,
    /// Whether the user wrote any of `analysis`. If not, a node takes it from the shared store.
    pub is_analysis_given: bool,
    pub gateway: GatewayConfig,
    pub limits: Limits,
    pub redaction: Redaction,
    pub retention: Retention,
    pub sql: SqlLimits,
}

/// When old traces and journals are deleted. By default everything is kept.
///
/// Pinned runs are spared, and so are those that wait for a person.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Retention {
    /// Counted from when a trace's last record arrived.
    pub days: Option<f64>,
    pub size_mb: Option<u64>,
    /// For the journals of finished runs, counted from their last record.
    pub journal_days: Option<f64>,
}
