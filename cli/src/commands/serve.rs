//! `serve`.

use std::path::PathBuf;

use backtrail_server::{Server, ServerConfig};
use backtrail_service::{Config, RedactionMode};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::error::{Exit, Result};
use crate::output::say;
use crate::place::Place;
use crate::process::{LogFormat, allow_many_open_files, make_new_files_private, start_log};

#[derive(Args, Clone, Copy)]
pub(crate) struct Ports {
    /// For OTLP/HTTP, the UI and the API; 0 takes any free port [default: 4318]
    #[arg(long, env = "BACKTRAIL_PORT")]
    pub(crate) port: Option<u16>,
    /// For OTLP/gRPC [default: 4317]
    #[arg(long, env = "BACKTRAIL_GRPC_PORT", value_name = "PORT")]
    pub(crate) grpc_port: Option<u16>,
}

#[derive(Args)]
#[command(after_help = "Examples:
  backtrail serve
  BACKTRAIL_TOKEN=… backtrail serve --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem")]
pub(crate) struct Options {
    #[command(flatten)]
    ports: Ports,
    /// Also forward model calls to the providers under [gateway] in the configuration, and record them
    #[arg(long, env = "BACKTRAIL_GATEWAY_PORT", value_name = "PORT")]
    gateway_port: Option<u16>,
    /// The address to listen on. Any but loopback needs a token [default: 127.0.0.1]
    #[arg(long, env = "BACKTRAIL_HOST")]
    host: Option<String>,
    /// Required of every request. Prefer the variable: flags show in process lists
    #[arg(long, env = "BACKTRAIL_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A second token, which can only send telemetry
    #[arg(
        long,
        env = "BACKTRAIL_INGEST_TOKEN",
        hide_env_values = true,
        value_name = "TOKEN"
    )]
    ingest_token: Option<String>,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, env = "BACKTRAIL_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, env = "BACKTRAIL_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// A host name to answer to, besides localhost
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// A web origin whose pages may send telemetry
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// An agent file whose runs the server may resume after a decision in the UI
    #[arg(long, value_name = "FILE")]
    agent: Vec<PathBuf>,
    /// Where to post each new finding
    #[arg(
        long,
        env = "BACKTRAIL_WEBHOOK",
        hide_env_values = true,
        value_name = "URL"
    )]
    webhook: Option<String>,
    /// Where to post problems that are new, regressed or spiking, such as a Slack webhook
    #[arg(
        long,
        env = "BACKTRAIL_ALERT",
        hide_env_values = true,
        value_name = "URL"
    )]
    alert: Option<String>,
    /// Where people reach the pages, for the links in posts [default: where the server listens]
    #[arg(long, env = "BACKTRAIL_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
    /// What to remove before storing [default: secrets]
    #[arg(long, env = "BACKTRAIL_REDACT", value_name = "MODE", value_parser = redaction_mode())]
    redact: Option<RedactionMode>,
    /// A regular expression for more to remove
    #[arg(long, value_name = "REGEX")]
    redact_pattern: Vec<String>,
    /// Delete unpinned traces this long after their last record arrived
    #[arg(long, env = "BACKTRAIL_RETENTION_DAYS", value_name = "DAYS")]
    retention_days: Option<f64>,
    /// Delete the oldest unpinned traces when the store passes this size
    #[arg(long, env = "BACKTRAIL_RETENTION_MB", value_name = "MB")]
    retention_mb: Option<u64>,
    /// Keep runs in this ClickHouse database, which other nodes can share. With a password in it, prefer the variable
    #[arg(
        long,
        env = "BACKTRAIL_CLICKHOUSE",
        hide_env_values = true,
        value_name = "URL"
    )]
    clickhouse: Option<String>,
    /// Write the log as JSON lines
    #[arg(long, env = "BACKTRAIL_LOG_JSON")]
    log_json: bool,
}

fn redaction_mode() -> impl TypedValueParser<Value = RedactionMode> {
    PossibleValuesParser::new(["secrets", "content", "off"]).try_map(|name| name.parse())
}

pub(crate) fn serve(place: &Place, options: Options) -> Result<Exit> {
    let (mut workspace, from_file) = place.workspace_and_server_config()?;
    options.apply_to(&mut workspace.config);
    let config = options.over(from_file);

    start_log(if config.log_json {
        LogFormat::Json
    } else {
        LogFormat::Text
    });
    make_new_files_private();
    allow_many_open_files();

    let server = Server::bind(workspace, &config)?;
    let mut greeting = format!(
        "Backtrail is at {}\n  OTLP/HTTP goes there too, and OTLP/gRPC to {}\n  Data is in {}",
        server.pages_url(),
        server.grpc_address(),
        server.data_location()
    );
    if let Some(url) = server.gateway_url() {
        greeting += &format!("\n  The gateway is at {url}");
    }
    // A server goes on although nobody reads its output.
    server.run(|| drop(say(greeting)))?;
    Ok(Exit::Done)
}

// A flag replaces the file's value, or adds to the file's list.
impl Options {
    fn apply_to(&self, config: &mut Config) {
        config.gateway.port = self.gateway_port.or(config.gateway.port);

        let redaction = &mut config.redaction;
        redaction.mode = self.redact.unwrap_or(redaction.mode);
        redaction.patterns.extend_from_slice(&self.redact_pattern);

        let retention = &mut config.retention;
        retention.days = self.retention_days.or(retention.days);
        retention.size_mb = self.retention_mb.or(retention.size_mb);
    }

    fn over(self, file: ServerConfig) -> ServerConfig {
        ServerConfig {
            host: self.host.or(file.host),
            port: self.ports.port.or(file.port),
            grpc_port: self.ports.grpc_port.or(file.grpc_port),
            token: non_empty(self.token).or(non_empty(file.token)),
            ingest_token: non_empty(self.ingest_token).or(non_empty(file.ingest_token)),
            tls_cert: self.tls_cert.or(file.tls_cert),
            tls_key: self.tls_key.or(file.tls_key),
            allow_hosts: [file.allow_hosts, self.allow_host].concat(),
            allow_origins: [file.allow_origins, self.allow_origin].concat(),
            agents: [file.agents, self.agent].concat(),
            live_forks: file.live_forks,
            webhook: non_empty(self.webhook).or(file.webhook),
            alert: non_empty(self.alert).or(file.alert),
            public_url: non_empty(self.public_url).or(file.public_url),
            log_json: self.log_json || file.log_json,
            clickhouse: non_empty(self.clickhouse).or(file.clickhouse),
        }
    }
}

/// A variable that is set to nothing must not become an empty token.
fn non_empty(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.is_empty())
}
