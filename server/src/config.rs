//! The `[server]` table of the configuration, and the settings with which a server must not start.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use backtrail_service::{Error, Result, Retention};
use serde::Deserialize;

const MIN_TOKEN_BYTES: usize = 16;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    pub host: Option<String>,
    pub port: Option<u16>,
    pub grpc_port: Option<u16>,
    pub token: Option<String>,
    pub ingest_token: Option<String>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub allow_hosts: Vec<String>,
    pub allow_origins: Vec<String>,
    /// The agent files whose runs the server may resume.
    pub agents: Vec<PathBuf>,
    /// Whether forks may call a model. By default, only a server on loopback lets them.
    pub live_forks: Option<bool>,
    pub webhook: Option<String>,
    pub alert: Option<String>,
    /// Where people reach the pages, for the links in posts, if that is not where the server listens.
    pub public_url: Option<String>,
    pub log_json: bool,
    /// The address of a ClickHouse database to use in place of the folder's store.
    pub clickhouse: Option<String>,
}

impl ServerConfig {
    /// The address to listen on. Of a name with several, IPv4 is preferred.
    pub(crate) fn address(&self) -> Result<IpAddr> {
        let host = self.host.as_deref().unwrap_or("127.0.0.1");
        let candidates = (host.trim_matches(['[', ']']), 0).to_socket_addrs();
        match candidates
            .into_iter()
            .flatten()
            .min_by_key(SocketAddr::is_ipv6)
        {
            Some(address) => Ok(address.ip()),
            None => Err(Error::invalid(
                format!("{host:?} is not an address"),
                "give --host one of this machine's, such as 0.0.0.0",
            )),
        }
    }

    pub(crate) fn check(&self, address: IpAddr) -> Result<()> {
        if self.token.is_none() && !address.is_loopback() {
            return Err(Error::invalid(
                "a server that others can reach needs a token",
                "set BACKTRAIL_TOKEN, for example to the output of `openssl rand -hex 32`",
            ));
        }
        for token in self.token.iter().chain(&self.ingest_token) {
            if token.len() < MIN_TOKEN_BYTES {
                tracing::warn!(
                    "a token of under {MIN_TOKEN_BYTES} characters can be guessed; \
                     make one with `openssl rand -hex 32`"
                );
            }
        }
        let has_own_main_token = self.token.is_some() && self.token != self.ingest_token;
        if self.ingest_token.is_some() && !has_own_main_token {
            return Err(Error::invalid(
                "an ingest token needs a different main token beside it",
                "set BACKTRAIL_TOKEN",
            ));
        }
        if self.tls_cert.is_some() != self.tls_key.is_some() {
            return Err(Error::invalid(
                "TLS needs a certificate and its key",
                "give both --tls-cert and --tls-key",
            ));
        }
        for (name, url) in [
            ("the webhook", &self.webhook),
            ("--alert", &self.alert),
            ("--public-url", &self.public_url),
        ] {
            if !url.as_deref().is_none_or(is_web_url) {
                return Err(Error::invalid(
                    format!("{name} is not a URL"),
                    "start it with https://",
                ));
            }
        }
        if !self.allow_hosts.iter().all(|name| is_bare_host(name)) {
            return Err(Error::invalid(
                "an allowed host must be a bare name",
                "write it as --allow-host traces.example.com",
            ));
        }
        if !self.allow_origins.iter().all(|origin| is_origin(origin)) {
            return Err(Error::invalid(
                "an allowed origin must be a scheme and a host, with no path",
                "write it as --allow-origin https://app.example.com",
            ));
        }
        Ok(())
    }
}

pub(crate) fn check_retention(retention: Retention) -> Result<()> {
    let keeps_no_time = retention
        .days
        .is_some_and(|days| days.is_nan() || days <= 0.0);
    if keeps_no_time || retention.size_mb == Some(0) {
        return Err(Error::invalid(
            "this retention would delete every run",
            "give an amount above 0, or none to keep everything",
        ));
    }
    Ok(())
}

fn is_web_url(url: &str) -> bool {
    url.starts_with("http://") || url.starts_with("https://")
}

fn is_bare_host(name: &str) -> bool {
    !name.is_empty() && !name.contains([':', '/', '*'])
}

fn is_origin(origin: &str) -> bool {
    let parts = origin.trim_end_matches('/').split_once("://");
    parts.is_some_and(|(_scheme, host)| !host.contains(['/', '*']))
}
