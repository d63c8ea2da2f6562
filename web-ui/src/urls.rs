//! The URLs that several pages link to.

use std::fmt::Display;

use backtrail_domain::TraceId;

use crate::params::Params;

/// Stands for this server in the commands that pages show. Only the browser knows the origin by
/// which the reader reached it, so `dom.js` swaps that in under each `data-with-origin` element.
pub(crate) const PLACEHOLDER_ORIGIN: &str = "http://127.0.0.1:4318";

/// `id` is a trace id, or a unique prefix of one.
pub(crate) fn run(id: impl Display) -> String {
    format!("/runs/{id}")
}

pub(crate) fn debugger(id: TraceId) -> String {
    format!("/runs/{id}/debug")
}

pub(crate) fn diff(a: TraceId, b: TraceId) -> String {
    format!("/diff?a={a}&b={b}")
}

pub(crate) fn conversation(id: &str) -> String {
    Params::default().with("id", id).to_url("/conversations")
}

pub(crate) fn problem(id: &str) -> String {
    format!("/problems/{id}")
}
