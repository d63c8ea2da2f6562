//! The exception in which a run ended.

use std::sync::LazyLock;

use backtrail_domain::{Exception, Outcome, text};
use regex::Regex;

use super::layout::Layout;
use super::outcome::Ending;
use super::stack;
use crate::error_text::without_stack;
use crate::view::SpanView;

const MAX_MESSAGE_CHARS: usize = 1000;
/// The harness's stop reason for a model call that failed for good.
const MODEL_ERROR: &str = "model_error";

/// `None` for a run that did not fail, or that a cap or a guard stopped on purpose.
pub(super) fn of(layout: &Layout, ending: &Ending) -> Option<Exception> {
    let was_stopped = ending
        .stop_reason
        .as_deref()
        .is_some_and(|reason| reason != MODEL_ERROR);
    if ending.outcome != Outcome::Error || was_stopped {
        return None;
    }
    let error = ending.error.as_deref().unwrap_or_default();

    // Each span that an exception passes may record it, though not each with its stack.
    let failed_spans = layout
        .top_down()
        .filter(|&span| layout.facts(span).error.is_some());
    let recorded = failed_spans.filter_map(|span| recorded_on(&layout.view(span), error));
    let best = recorded.min_by_key(|exception| exception.frames.is_empty());
    Some(best.unwrap_or_else(|| from_text(error)))
}

/// The span's exception, if it is the one that `error` tells of.
fn recorded_on(span: &SpanView, error: &str) -> Option<Exception> {
    let class = span.exception_text("exception.type").unwrap_or_default();
    let class = class.rsplit('.').next().unwrap_or_default();
    let message = span.exception_text("exception.message").unwrap_or_default();
    let told_by = if message.is_empty() { class } else { &message };
    if told_by.is_empty() || !error.contains(told_by.trim()) {
        return None;
    }

    let mut exception = Exception::default();
    exception.class = Some(class.to_owned()).filter(|class| !class.is_empty());
    exception.message = headline(&message);
    stack::read_into(
        &mut exception,
        &span
            .exception_text("exception.stacktrace")
            .unwrap_or_default(),
    );
    Some(exception)
}

/// For a sender that records only a status.
fn from_text(error: &str) -> Exception {
    static CLASS_AND_MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)^(?:\w+\.)*(\w*(?:Error|Exception))(?:: ?(.*))?$")
            .expect("a valid pattern")
    });

    let mut exception = Exception::default();
    stack::read_into(&mut exception, error);
    match CLASS_AND_MESSAGE.captures(without_stack(error)) {
        Some(parts) => {
            exception.class = Some(parts[1].to_owned());
            exception.message = headline(parts.get(2).map_or("", |message| message.as_str()));
        }
        None => exception.message = headline(error),
    }
    exception
}

fn headline(message: &str) -> String {
    text::excerpt(without_stack(message), MAX_MESSAGE_CHARS)
}
