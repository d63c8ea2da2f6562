//! The configuration file. Variables win over it, and flags over both.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use backtrail_analysis::{Price, Settings, Thresholds};
use backtrail_collector::{Limits, Redaction, Retention};
use backtrail_store::SqlLimits;
use serde::Deserialize;

use crate::error::{Error, Result, at};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) server: ServerKeys,
    pub(crate) limits: Limits,
    pub(crate) redaction: Redaction,
    pub(crate) retention: Retention,
    pub(crate) sql: SqlLimits,
    prices: BTreeMap<String, Price>,
    turn_caps: BTreeMap<String, usize>,
    detectors: Thresholds,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServerKeys {
    pub(crate) host: Option<String>,
    pub(crate) port: Option<u16>,
    pub(crate) grpc_port: Option<u16>,
    pub(crate) token: Option<String>,
    pub(crate) ingest_token: Option<String>,
    pub(crate) tls_cert: Option<PathBuf>,
    pub(crate) tls_key: Option<PathBuf>,
    pub(crate) allow_hosts: Vec<String>,
    pub(crate) allow_origins: Vec<String>,
    pub(crate) agents: Vec<PathBuf>,
    pub(crate) live_forks: Option<bool>,
    pub(crate) webhook: Option<String>,
    pub(crate) log_json: bool,
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(at(path))?;
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            // The parser's own message would quote the line, which may hold a token.
            let line =
                text.bytes().take(error.span().unwrap_or_default().start).filter(|byte| *byte == b'\n').count() + 1;
            Error::new(
                format!("{}:{line}: {}", path.display(), error.message()),
                "docs/configuration.md lists every key",
            )
        })?;
        let server = &mut config.server;
        for relative in server.tls_cert.iter_mut().chain(&mut server.tls_key).chain(&mut server.agents) {
            *relative = path.with_file_name(&*relative);
        }
        Ok(config)
    }

    pub(crate) fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        (settings.prices, settings.turn_caps, settings.detectors) =
            (self.prices.clone(), self.turn_caps.clone(), self.detectors.clone());
        settings
    }
}
