//! Reads the signs of failure on a span.

use std::borrow::Cow;
use std::sync::LazyLock;

use backtrail_domain::{Text, Value};
use memchr::memmem::Finder;

use crate::dialect::Dialect;
use crate::error_text::without_javascript_stack;
use crate::view::SpanView;

/// Values of `error.type` that say no more than that there was an error.
const GENERIC_ERROR_TYPES: [&str; 2] = ["_OTHER", "tool_error"];

/// About how much of the end of an attribute is searched for the flag on a failed tool result.
const TAIL_BYTES: usize = 8 * 1024;

/// Why the span failed: empty if it gives no reason, and `None` if it did not fail.
pub(super) fn error(span: &SpanView, dialects: &[&dyn Dialect]) -> Option<String> {
    let standard = standard_error(span);
    if standard.as_ref().is_some_and(|reason| !reason.is_empty()) {
        return standard;
    }
    // A dialect may know of a failure, or of its reason, where the standard fields do not.
    dialects
        .iter()
        .find_map(|dialect| dialect.error(span))
        .or(standard)
}

/// An exception with which a graph steers itself, and which is no failure.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signal {
    /// The graph stops to ask a person.
    Interrupt,
    /// Control passes to another node.
    Jump,
}

/// `error` is the failure that the span reports, if any.
pub(super) fn signal(span: &SpanView, error: Option<&str>) -> Option<Signal> {
    let exception = span.exception_text("exception.type");
    let class_in_error = error.and_then(|error| error.split([':', '(', ' ']).next());
    let mut classes = exception.as_deref().into_iter().chain(class_in_error);
    classes.find_map(|class| match without_module(class) {
        "GraphInterrupt" | "NodeInterrupt" => Some(Signal::Interrupt),
        "ParentCommand" => Some(Signal::Jump),
        _ => None,
    })
}

pub(super) fn http_status(span: &SpanView) -> Option<u16> {
    let status = span.count(&["http.response.status_code", "status_code"])?;
    u16::try_from(status).ok()
}

/// The failure as OpenTelemetry's own conventions report it, worded as `Type: message`.
fn standard_error(span: &SpanView) -> Option<String> {
    let error_type = span.text(&["error.type"]);
    if !span.status().is_error() && error_type.is_none() {
        return None;
    }

    let error_type = error_type
        .or_else(|| span.exception_text("exception.type"))
        .filter(|error_type| !GENERIC_ERROR_TYPES.contains(&error_type.as_ref()))
        .unwrap_or_default();
    let class = without_module(&error_type);

    let Some(message) = error_message(span) else {
        return Some(class.to_owned());
    };
    let message = without_javascript_stack(&message);
    if class.is_empty() || message.contains(class) {
        Some(message.to_owned())
    } else {
        Some(format!("{class}: {message}"))
    }
}

fn error_message<'a>(span: &SpanView<'a>) -> Option<Cow<'a, str>> {
    match span.status().message.as_str() {
        "" => span.exception_text("exception.message"),
        message => Some(message.into()),
    }
}

fn without_module(class: &str) -> &str {
    class.rsplit_once('.').map_or(class, |(_, name)| name)
}

/// Whether a model call's input may flag one of its latest tool results as failed.
///
/// This searches the raw text, which spares most inputs from being parsed at all.
pub(super) fn may_flag_tool_result(span: &SpanView) -> bool {
    span.attributes().any(|(key, value)| {
        let Value::Text(text) = value else {
            return false;
        };
        // Instructions and tool definitions may talk about errors, but hold no results.
        let may_hold_results = !key.ends_with("instructions") && !key.ends_with("definitions");
        may_hold_results && tail_has_error_flag(text)
    })
}

fn tail_has_error_flag(text: &Text) -> bool {
    let mut searched_bytes = 0;
    for piece in text.pieces().rev() {
        if has_error_flag(piece) {
            return true;
        }
        searched_bytes += piece.len();
        if searched_bytes >= TAIL_BYTES {
            break;
        }
    }
    false
}

/// Looks for Anthropic's `is_error`, and the Vercel AI SDK's `error-text` and `error-json`.
fn has_error_flag(text: &str) -> bool {
    static ERROR: LazyLock<Finder> = LazyLock::new(|| Finder::new("error"));

    // One fast search for the word that the flags share rules out nearly every text.
    ERROR.find(text.as_bytes()).is_some()
        && (text.contains("is_error") || text.contains("\"error-"))
}
