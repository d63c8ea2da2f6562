//! What belongs to the process as a whole: its variables, its log and its files.

use std::env;
use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

pub(crate) enum LogFormat {
    Text,
    Json,
}

/// An environment variable. An empty one counts as not set.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn takes_colour(stream: impl IsTerminal) -> bool {
    stream.is_terminal() && variable("NO_COLOR").is_none()
}

/// Sends the log to standard error.
pub(crate) fn start_log(format: LogFormat) {
    let filter = EnvFilter::try_from_env("BACKTRAIL_LOG")
        .unwrap_or_else(|_| EnvFilter::new("warn,backtrail=info"))
        // That crate logs ClickHouse's errors as they came, and those can name the user.
        .add_directive("clickhouse=off".parse().expect("it is a directive"));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(takes_colour(io::stderr()))
        .log_internal_errors(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}

/// DuckDB creates its log and its spill files itself, so only the mask can keep them private.
pub(crate) fn make_new_files_private() {
    #[cfg(unix)]
    rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
}

/// The usual limit of 1,024 would hold only 500 of the gateway's calls, which have two sockets each.
pub(crate) fn allow_many_open_files() {
    use rustix::process::{Resource, getrlimit, setrlimit};

    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // Where that is refused, the limit stays as it was.
    let _ = setrlimit(Resource::Nofile, limit);
}
