//! What a session knows. The other modules here add what it does.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use backtrail_analysis::{Difference, Recording};
use backtrail_domain::{Json, ModelError, Part, Reply, ToolRequest};
use backtrail_gateway::Answer;
use backtrail_providers::{Endpoint, Request};

use crate::edits::Edits;
use crate::plan::{OnChange, Plan};
use crate::program::environment::Confinement;
use crate::program::linked_run::{LinkedRun, ServedCall};
use crate::program::lookups::Lookups;
use crate::program::matching::UnusedCalls;
use crate::program::references::{History, ServedItems};
use crate::report::Report;
use crate::spans::Source;
use crate::tools::{FunctionCall, RecordedTools};

pub(super) const STOPPED: &str = "the replay has stopped";

pub(in crate::program) struct Session {
    pub(super) recording: Arc<Recording>,
    pub(super) plan: Plan,
    /// Set in a fork.
    pub(super) edits: Option<Edits>,
    pub(super) confinement: Confinement,
    pub(super) report: Report,
    pub(super) new_run: LinkedRun,
    /// The first step that is not taken from the recording.
    pub(super) live_from: Option<usize>,

    pub(super) unused_calls: UnusedCalls,
    pub(super) lookups: Lookups,
    pub(super) served_items: ServedItems,
    /// How many requests for an answer have come, refused ones included.
    pub(super) request_count: usize,
    /// The latest request that got a recorded failure, with its step.
    pub(super) last_failure: Option<(Json, usize)>,

    pub(super) tools: RecordedTools,
    pub(super) function_calls: Vec<FunctionCall>,
    /// The tools for which the hooks have found a function.
    pub(super) hooked_tools: HashSet<String>,
    /// The tools that served answers have asked for, and that the program has not called yet.
    pub(super) requested_tools: Vec<ToolRequest>,
    /// The results that hooks were given as the model once read them.
    pub(super) served_wordings: Vec<String>,
    /// The tool result that the fork edits has been served, or replaced in a live request.
    pub(super) result_was_edited: bool,
}

/// A model request on its way to an answer.
pub(in crate::program) struct Exchange {
    pub(in crate::program) endpoint: Endpoint,
    pub(in crate::program) request: Request,
    /// As a live model is to get it.
    pub(in crate::program) body: Json,
    /// The model that a fork puts in place of the program's.
    pub(in crate::program) model_edit: Option<String>,
    pub(super) was_edited: bool,
    pub(super) history: History,
    pub(super) start_ns: u64,
}

#[expect(
    clippy::large_enum_variant,
    reason = "one is made for each model call, and taken apart at once"
)]
pub(in crate::program) enum Routing {
    Answered(Answer),
    /// The client must give up waiting, as it did after this long.
    TimesOut(Duration),
    Live(Box<Exchange>),
}

impl Session {
    pub(in crate::program) fn new(
        recording: Arc<Recording>,
        plan: Plan,
        edits: Option<Edits>,
        confinement: Confinement,
    ) -> Self {
        let live_from = edits.as_ref().map(|edits| edits.fork.at);
        let report = match live_from {
            Some(step) => Report::of_fork(&recording, step),
            None => Report::of_replay(&recording),
        };
        Self {
            new_run: LinkedRun::begin(&report),
            live_from,
            unused_calls: UnusedCalls::new(&recording),
            lookups: Lookups::new(&recording),
            served_items: ServedItems::default(),
            request_count: 0,
            last_failure: None,
            tools: RecordedTools::new(&recording),
            function_calls: Vec::new(),
            hooked_tools: HashSet::new(),
            requested_tools: Vec::new(),
            served_wordings: Vec::new(),
            result_was_edited: false,
            recording,
            plan,
            edits,
            confinement,
            report,
        }
    }

    pub(in crate::program) fn recording(&self) -> &Recording {
        &self.recording
    }

    pub(in crate::program) fn is_over(&self) -> bool {
        self.report.is_over()
    }

    /// Nobody knows how long a fork will go on.
    pub(in crate::program) fn expects_no_more(&self) -> bool {
        self.is_over() || self.live_from.is_none() && self.awaited_step().is_none()
    }

    pub(in crate::program) fn passes_through(&self, path: &str) -> bool {
        let mut endings = self.plan.pass_through.iter();
        endings.any(|ending| path.ends_with(ending.trim_end_matches('/')))
    }

    pub(in crate::program) fn note(&mut self, note: &str) {
        self.report.note(note);
    }

    pub(in crate::program) fn note_denied(&mut self, destination: String) {
        self.report.denied.insert(destination);
    }

    /// A later run of a conversation may refer to what the provider keeps of an earlier one.
    pub(in crate::program) fn take_served_items(&mut self) -> ServedItems {
        std::mem::take(&mut self.served_items)
    }

    pub(in crate::program) fn inherit_served_items(&mut self, items: ServedItems) {
        self.served_items = items;
    }

    /// The first recorded model call that the program is still to make.
    pub(in crate::program) fn awaited_step(&self) -> Option<usize> {
        self.unused_calls
            .first()
            .filter(|first| !self.is_live(*first))
    }

    pub(super) fn is_live(&self, step: usize) -> bool {
        self.live_from.is_some_and(|first| step >= first)
    }

    /// Whether the program has had all that comes from the recording, and goes on live.
    pub(super) fn has_left_recording(&self) -> bool {
        self.live_from.is_some() && self.awaited_step().is_none()
    }

    /// Where the replay stands: at the next model call, or one past the last step.
    pub(super) fn next_step(&self) -> usize {
        self.unused_calls
            .first()
            .unwrap_or(self.recording.run.steps.len() + 1)
    }

    /// The program has strayed from the recording. It goes on live if the plan allows that, and
    /// else the error is what to tell it.
    pub(super) fn stray(&mut self, step: usize, difference: Difference) -> Result<(), String> {
        if self.plan.on_change != OnChange::GoLive {
            return Err(self.report.diverge(&self.recording, step, difference));
        }
        self.live_from = Some(step.min(self.next_step()));
        Ok(())
    }

    /// Adds a model call to the new run, and keeps what later requests may refer to.
    pub(super) fn close_exchange(
        &mut self,
        exchange: &Exchange,
        reply: Result<Reply, ModelError>,
        response: Option<&Json>,
        source: Source,
    ) {
        if let Ok(reply) = &reply {
            let requests = Part::requests_in(&reply.parts);
            self.requested_tools.extend(requests.cloned());
        }
        if let Some(response) = response {
            self.served_items
                .remember(exchange.history.clone(), response);
        }
        self.new_run.add(ServedCall {
            request: &exchange.request,
            settings: exchange.endpoint.settings_of(&exchange.body),
            was_edited: exchange.was_edited,
            reply,
            response,
            source,
            start_ns: exchange.start_ns,
        });
    }
}
