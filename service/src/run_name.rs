//! The ways to name a run: its id, a prefix of that, `last`, its page's URL, or an exported file.

use std::path::Path;

/// The newest run that is not a replay.
pub const LAST: &str = "last";

/// The address of a run's page, or of the run in the API.
pub(crate) struct RunUrl<'a> {
    pub(crate) server: &'a str,
    pub(crate) run: &'a str,
}

impl<'a> RunUrl<'a> {
    pub(crate) fn parse(name: &'a str) -> Option<Self> {
        let (server, rest) = name.rsplit_once("/runs/")?;
        if !server.contains("://") {
            return None;
        }
        Some(Self {
            server: server.trim_end_matches("/api"),
            run: first_segment(rest),
        })
    }
}

/// The run that a URL names. Any other name is returned as it is.
pub fn without_server(name: &str) -> &str {
    RunUrl::parse(name).map_or(name, |url| url.run)
}

/// The id, prefix or `last` in what someone pasted, which may be a URL or just its path.
pub(crate) fn bare(name: &str) -> &str {
    let rest = name.rsplit_once("/runs/").map_or(name, |(_, rest)| rest);
    first_segment(rest).trim()
}

pub fn is_file(name: &str) -> bool {
    if name == LAST || RunUrl::parse(name).is_some() {
        return false;
    }
    // No id has a dot or a slash, so such a name is a path even if nothing is there.
    name.contains(['.', '/', '\\']) || Path::new(name).exists()
}

/// Whether it is a path that leads to no run's page, and so can only be a file's.
pub(crate) fn is_only_a_path(name: &str) -> bool {
    let is_page = name.contains("://") || name.contains("/runs/");
    !is_page && name.trim_end_matches('/').contains('/')
}

fn first_segment(path: &str) -> &str {
    path.split(['/', '?', '#']).next().unwrap_or(path)
}

/// The server that a run's name points to, if the name is a URL.
pub fn server_of(name: &str) -> Option<&str> {
    Some(RunUrl::parse(name)?.server)
}
