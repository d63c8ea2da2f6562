//! A run that ended in an exception.

use backtrail_domain::{Exception, Finding, FindingKind, Step, text};

use super::cause::masked;
use super::evidence::{Detector, Evidence, short_name};

const MAX_QUOTED_CHARS: usize = 200;

pub(super) struct Crash;

impl Detector for Crash {
    fn detect(&self, evidence: &Evidence) -> Vec<Finding> {
        let Some(exception) = &evidence.circumstances.exception else {
            return Vec::new();
        };
        let steps = &evidence.run.steps;
        let thrower = steps.iter().rfind(|step| has_thrown(step, exception));
        let cited = thrower.or(steps.last()).map(|step| step.number);

        let mut finding = Finding::new(
            FindingKind::Crash,
            Vec::from_iter(cited),
            message(exception, thrower),
        );
        // Nothing came of the run, so all of it was wasted.
        evidence.charge(&mut finding, 1..=steps.len());
        finding.tool = thrower
            .filter(|step| step.tool().is_some())
            .map(|step| short_name(step.name()));
        finding.masked_error = masked_error(exception);
        finding.exception = Some(exception.clone());
        vec![finding]
    }
}

fn has_thrown(step: &Step, exception: &Exception) -> bool {
    let Some(error) = step.error() else {
        return false;
    };
    let told_by = match exception.message.as_str() {
        "" => exception.class.as_deref().unwrap_or_default(),
        message => message,
    };
    // The exception's message is on one line, and may have been cut.
    let opening: String = told_by.chars().take(MAX_QUOTED_CHARS).collect();
    !opening.is_empty() && text::excerpt(error, 4 * MAX_QUOTED_CHARS).contains(&opening)
}

fn message(exception: &Exception, thrower: Option<&Step>) -> String {
    let mut message = format!(
        "The run ended in {}",
        exception.class.as_deref().unwrap_or("an error")
    );
    if let Some(step) = thrower {
        message += &format!(" from {}", short_name(step.name()));
    }
    if !exception.message.is_empty() {
        message += &format!(
            ": “{}”",
            text::excerpt(&exception.message, MAX_QUOTED_CHARS)
        );
    }
    if let Some(cause) = &exception.cause {
        message += &format!(", caused by “{}”", text::excerpt(cause, MAX_QUOTED_CHARS));
    }
    message + "."
}

fn masked_error(exception: &Exception) -> Option<String> {
    let own = with_class(exception.class.as_deref(), &exception.message);
    let wrapped = exception.cause.as_deref().and_then(|cause| {
        let (class, message) = cause.split_once(':').unwrap_or((cause, ""));
        with_class(class.rsplit('.').next(), message)
    });
    match (own, wrapped) {
        // A framework may raise an exception again.
        (Some(own), Some(wrapped)) if own != wrapped => Some(format!("{own}, from {wrapped}")),
        (own, wrapped) => own.or(wrapped),
    }
}

/// The class is kept whole, although it may have a digit.
fn with_class(class: Option<&str>, message: &str) -> Option<String> {
    match (class, masked(message)) {
        (Some(class), Some(message)) => Some(format!("{}: {message}", short_name(class))),
        (Some(class), None) => Some(short_name(class)),
        (None, message) => message,
    }
}
