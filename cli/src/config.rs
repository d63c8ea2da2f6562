//! The configuration file. Variables win over it, and flags over both.

use std::collections::BTreeMap;
use std::path::Path;

use backtrail_server::ServerConfig;
use backtrail_service::gateway::GatewayConfig;
use backtrail_service::{
    Config, Limits, Price, Redaction, Retention, Settings, SqlLimits, Thresholds,
};
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::process::variable;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ConfigFile {
    server: ServerConfig,
    gateway: GatewayConfig,
    limits: Limits,
    redaction: Redaction,
    retention: Retention,
    sql: SqlLimits,
    prices: Option<BTreeMap<String, Price>>,
    turn_caps: Option<BTreeMap<String, usize>>,
    detectors: Option<Thresholds>,
}

impl ConfigFile {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(Error::at(path))?;
        let mut file: Self =
            toml::from_str(&text).map_err(|error| syntax_error(path, &text, &error))?;
        file.check_ranges(path)?;

        // Paths in the file are relative to its folder.
        let server = &mut file.server;
        let tls_files = server.tls_cert.iter_mut().chain(&mut server.tls_key);
        for named in tls_files.chain(&mut server.agents) {
            *named = path.with_file_name(&named);
        }
        Ok(file)
    }

    fn check_ranges(&self, path: &Path) -> Result<()> {
        let out_of_range = |key: &str, range: &str| {
            let cause = format!("{}: {key} is out of range", path.display());
            Err(Error::new(cause, format!("give {range}")))
        };

        let counts = [
            ("limits.body_mb", self.limits.body_mb as u64),
            (
                "limits.concurrent_exports",
                self.limits.concurrent_exports as u64,
            ),
            ("limits.body_seconds", self.limits.body_seconds),
            ("limits.connections", self.limits.connections as u64),
            ("sql.seconds", self.sql.seconds),
            ("sql.rows", self.sql.rows as u64),
            ("sql.memory_mb", self.sql.memory_mb),
        ];
        for (key, count) in counts {
            if count == 0 {
                return out_of_range(key, "1 or more");
            }
        }
        if let Some(detectors) = &self.detectors
            && !(0.0..=1.0).contains(&detectors.near_cap_share)
        {
            return out_of_range("detectors.near_cap_share", "a share between 0 and 1");
        }
        if let Some(days) = self.retention.journal_days
            && (days.is_nan() || days <= 0.0)
        {
            return out_of_range(
                "retention.journal_days",
                "days above 0, or none to keep journals",
            );
        }
        for (model, price) in self.prices.iter().flatten() {
            if !price.is_valid() {
                return out_of_range(&format!("prices.{model}"), "amounts of 0 or more");
            }
        }
        Ok(())
    }

    /// Any command may write runs, so this variable is not the server's alone.
    pub(crate) fn apply_variables(&mut self) -> Result<()> {
        if let Some(mode) = variable("BACKTRAIL_REDACT") {
            self.redaction.mode = mode.parse().map_err(|_| {
                let cause = format!("BACKTRAIL_REDACT is {mode:?}");
                Error::new(cause, "use secrets, content or off")
            })?;
        }
        Ok(())
    }

    /// What every command needs, and what only a server does.
    pub(crate) fn split(self) -> (Config, ServerConfig) {
        let is_analysis_given =
            self.prices.is_some() || self.turn_caps.is_some() || self.detectors.is_some();
        let mut analysis = Settings::default();
        analysis.prices = self.prices.unwrap_or_default();
        analysis.turn_caps = self.turn_caps.unwrap_or_default();
        analysis.detectors = self.detectors.unwrap_or_default();

        let config = Config {
            analysis,
            is_analysis_given,
            gateway: self.gateway,
            limits: self.limits,
            redaction: self.redaction,
            retention: self.retention,
            sql: self.sql,
        };
        (config, self.server)
    }
}

/// The parser's own message would quote the line, which may hold a token.
fn syntax_error(path: &Path, text: &str, error: &toml::de::Error) -> Error {
    let offset = error.span().unwrap_or_default().start;
    let line = 1 + text
        .bytes()
        .take(offset)
        .filter(|byte| *byte == b'\n')
        .count();
    Error::new(
        format!("{}:{line}: {}", path.display(), error.message()),
        "docs/configuration.md lists every key",
    )
}
