//! The stack traces in a run's spans.

use std::cmp::Reverse;

use backtrail_analysis::Recording;
use backtrail_domain::{Attributes, text};

/// The latest first, and each once: an exception is recorded again by every span that it passes.
pub fn stack_traces(recording: &Recording) -> String {
    let mut spans: Vec<_> = recording.spans().iter().collect();
    spans.sort_by_key(|span| Reverse(span.end_ns));

    let mut seen = Vec::new();
    let mut sections = Vec::new();
    for span in spans {
        for attributes in span.events.iter().map(|event| &event.attributes) {
            let Some(stack) = attributes.text("exception.stacktrace") else {
                continue;
            };
            let exception = headline(attributes);
            if !seen.contains(&exception) {
                sections.push(format!(
                    "In span {}: {exception}\n{}",
                    text::excerpt(&span.name, 80),
                    stack.trim_end()
                ));
                seen.push(exception);
            }
        }
    }

    match (sections.is_empty(), &recording.run.summary.error) {
        (true, Some(error)) => format!("The trace has no stack trace. The run's error is: {error}"),
        (true, None) => "The trace has no stack trace, and the run did not fail.".to_owned(),
        (false, _) => sections.join("\n\n"),
    }
}

fn headline(attributes: &Attributes) -> String {
    let class = attributes.text("exception.type").unwrap_or_default();
    let message = attributes.text("exception.message").unwrap_or_default();
    format!("{class}: {}", text::excerpt(&message, 300))
}
