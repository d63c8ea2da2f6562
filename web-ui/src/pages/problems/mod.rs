//! What goes wrong across runs, by cause.

mod detail;
mod list;

use backtrail_service::problems::{Problem, Status};
use leptos::prelude::*;

pub(super) use self::detail::page as detail_page;
pub(super) use self::list::page as list_page;
use crate::params::Params;
use crate::parts::labels::{self, Tone, humanise};

/// An open problem needs none.
fn status_chip(problem: &Problem) -> Option<AnyView> {
    let tone = match problem.status {
        Status::Open => return None,
        Status::Regressed => Tone::Bad,
        Status::Resolved => Tone::Good,
        Status::Muted => Tone::Plain,
    };
    Some(labels::chip(tone, humanise(&problem.status.to_string())))
}

fn kind_chip(problem: &Problem) -> AnyView {
    labels::chip(
        Tone::of_finding(problem.kind),
        labels::finding_title(problem.kind),
    )
}

/// The list of the problem's runs that started in one period.
fn period_url(problem: &Problem, scope: &Params, start_ms: u64, bucket_ms: u64) -> String {
    scope
        .with("problem", &problem.id)
        .with("since", start_ms)
        .with("until", start_ms + bucket_ms)
        .to_url("/")
}
