//! The things that can be selected on a run's page.

use backtrail_domain::{Run, Span, Step};

use crate::params::Params;
use crate::urls;

/// A span, a step, or a step together with its outermost span.
///
/// Most spans are not steps, and a tool call that is known only from messages has no span. Only in
/// a trace with no spans at all is the selected item neither.
#[derive(Clone, Copy, Default)]
pub(super) struct Item<'a> {
    pub(super) span: Option<&'a Span>,
    pub(super) step: Option<&'a Step>,
}

impl<'a> Item<'a> {
    pub(super) fn is_empty(self) -> bool {
        self.span.is_none() && self.step.is_none()
    }

    pub(super) fn is_same_as(self, other: Item<'_>) -> bool {
        self.step_number() == other.step_number()
            && self.span.map(|span| span.id) == other.span.map(|span| span.id)
    }

    pub(super) fn step_number(self) -> Option<usize> {
        self.step.map(|step| step.number)
    }

    pub(super) fn name(self) -> &'a str {
        let name = match (self.step, self.span) {
            (Some(step), _) => step.name(),
            (None, Some(span)) => &span.name,
            (None, None) => "",
        };
        if name.is_empty() { "(unnamed)" } else { name }
    }

    /// Set if the item failed. The message is empty if no cause was recorded.
    pub(super) fn error(self) -> Option<&'a str> {
        if let Some(error) = self.step.and_then(Step::error) {
            return Some(error);
        }
        let status = &self.span?.status;
        status.is_error().then_some(status.message.as_str())
    }

    /// How the page's scripts know the item, such as `step=3`.
    pub(super) fn id(self) -> String {
        let (name, value) = self.parameter();
        format!("{name}={value}")
    }

    /// Selects this item, and keeps the current tab, search and folds.
    pub(super) fn url(self, run: &Run, params: &Params) -> String {
        let kept = params.only(&["view", "q", "folded", "opened", "zoom"]);
        self.selected_in(run, kept)
            .to_url(&urls::run(run.summary.trace_id))
    }

    /// The query string that selects this item.
    pub(super) fn query(self, run: &Run) -> String {
        self.selected_in(run, Params::default()).to_query_string()
    }

    fn selected_in(self, run: &Run, params: Params) -> Params {
        match self.step {
            Some(step) => with_step(&params, run, step.number),
            None => params.with("span", self.parameter().1),
        }
    }

    /// The name and value of the query parameter that selects this item.
    fn parameter(self) -> (&'static str, String) {
        match (self.step, self.span) {
            (Some(step), _) => ("step", step.number.to_string()),
            (None, Some(span)) => ("span", span.id.to_string()),
            (None, None) => ("span", String::new()),
        }
    }
}

/// Selects a step. Its number is for people to read, and changes when an earlier span arrives, so
/// its lasting identity goes with it.
pub(super) fn with_step(params: &Params, run: &Run, number: usize) -> Params {
    let identity = run.step(number).and_then(|step| run.step_id(step));
    let identity = identity.map(|id| id.to_string()).unwrap_or_default();
    params.with("step", number).with("step_id", identity)
}
