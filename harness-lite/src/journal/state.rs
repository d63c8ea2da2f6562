//! What a journal's records add up to.

use std::collections::{BTreeMap, HashMap};
use std::ops::Add;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use backtrail_domain::{Json, Message, ModelError, Outcome, Reply, Span, ToolSpec, TraceId, Usage};
use serde::Serialize;

use super::record::{DELEGATED, Place, Record, RequestDelta};
use super::spans::SpanLog;
use crate::definition::{Definition, Effect, Opening};
use crate::key::{lane_of, root_of};
use crate::machine::{Ending, ModelEffect, ToolEffect, ToolOutcome};

/// A run as its journal tells it.
pub struct RunState {
    pub(crate) run: TraceId,
    pub(crate) opening: Option<Opening>,
    agent_file: Option<PathBuf>,
    /// The digest of the agent that last drove the run. `None` until one has.
    pub(crate) agent_digest: Option<String>,
    /// The destinations that the last process to drive the run had.
    destinations: Vec<String>,
    pub(crate) definitions: Vec<Arc<Definition>>,
    /// For each top-level effect that was begun, the number of its definition.
    pub(crate) defined_by: HashMap<String, u32>,
    /// The outcomes of finished model calls, by key.
    pub(crate) answers: HashMap<String, Result<Reply, ModelError>>,
    /// The outcomes of finished tool calls, by key.
    pub(crate) outcomes: HashMap<String, ToolOutcome>,
    /// The verifier's complaints, by key, with `None` for an answer that passed.
    pub(crate) verdicts: HashMap<String, Option<String>>,
    /// Tool calls that were begun and have not finished, by key.
    pub(crate) open_calls: BTreeMap<String, OpenCall>,
    /// By lane.
    last_requests: HashMap<String, LastRequest>,
    ending: Option<Ending>,
    /// How many spans each destination has.
    exported: HashMap<String, usize>,
    /// Time driven up to `last_ns`, not counting the gaps between processes.
    pub(super) active_ns: u64,
    /// The time of the last record that was not bookkeeping.
    pub(super) last_ns: u64,
    span_log: SpanLog,
}

/// A tool call that was begun and has not finished.
#[derive(Clone)]
pub(crate) struct OpenCall {
    call: ToolEffect,
    /// As the `before_tool` hook left them.
    pub(crate) arguments: Json,
    pub(crate) stage: Stage,
}

/// How far an [`OpenCall`] has come.
#[derive(Clone)]
pub(crate) enum Stage {
    AwaitsApproval {
        digest: String,
    },
    Approved {
        digest: String,
    },
    Denied {
        reason: Option<String>,
    },
    /// It may have happened.
    Intended {
        idempotency_key: String,
    },
    /// It was in doubt, and is known not to have happened.
    NotHappened,
    /// Only the `after_tool` hook remains.
    Returned(ToolOutcome),
    /// A sub-agent is at work on it.
    Delegated,
}

/// A call that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pending {
    /// Names the call within its run.
    pub call: String,
    pub tool: String,
    pub arguments: Json,
    /// Set when it waits for approval, which holds for this digest of the call alone.
    pub digest: Option<String>,
    /// Set when nobody knows whether it happened.
    pub idempotency_key: Option<String>,
}

#[derive(Default)]
struct LastRequest {
    messages: Vec<Message>,
    tools: Vec<ToolSpec>,
}

impl RunState {
    /// The file that the run was last driven from.
    pub fn agent_file(&self) -> Option<&Path> {
        self.agent_file.as_deref()
    }

    /// The latest definition.
    pub fn definition(&self) -> Option<&Definition> {
        self.definitions.last().map(Arc::as_ref)
    }

    /// `None` while the run is being driven, and after a crash.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    /// The spans that have ended, in the order that they did.
    pub fn spans(&self) -> &[Span] {
        &self.span_log.spans
    }

    /// The calls that wait for approval or are in doubt.
    pub fn pending(&self) -> Vec<Pending> {
        let open_calls = self.open_calls.values();
        open_calls.filter_map(OpenCall::pending).collect()
    }

    /// Whether a person has yet to decide a call, or to resume the run after deciding.
    pub fn waits_for_person(&self) -> bool {
        let outcome = self.ending().map(|ending| ending.outcome);
        matches!(outcome, Some(Outcome::Waiting | Outcome::Uncertain)) || !self.pending().is_empty()
    }

    /// The tokens of all the run's model calls, its sub-agents' included.
    pub(crate) fn tokens(&self) -> u64 {
        let replies = self.answers.values().flatten();
        let usages = replies.filter_map(|reply| reply.usage);
        usages.fold(Usage::default(), Usage::add).total()
    }

    pub(crate) fn into_spans(self) -> Vec<Span> {
        self.span_log.spans
    }

    /// How many of the run's spans have reached a destination.
    pub(crate) fn exported_to(&self, destination: &str) -> usize {
        self.exported.get(destination).copied().unwrap_or(0)
    }

    /// Whether every destination that the run was last driven with has every span.
    pub(crate) fn is_fully_exported(&self) -> bool {
        let span_count = self.spans().len();
        self.destinations
            .iter()
            .all(|destination| self.exported.get(destination) == Some(&span_count))
    }

    /// The effect's request, as the journal stores it.
    pub(crate) fn request_delta(&self, effect: &ModelEffect) -> RequestDelta {
        let prompt = &effect.request.prompt;
        let mut kept = 0;
        let mut tools = prompt.tools.clone();
        if let Some(last) = self.last_requests.get(lane_of(&effect.key)) {
            kept = common_prefix_length(&last.messages, prompt.messages());
            tools.take_if(|tools| *tools == last.tools);
        }

        RequestDelta {
            purpose: effect.purpose,
            provider: effect.provider,
            model: effect.request.model.clone(),
            kept,
            added: prompt.messages()[kept..].to_vec(),
            tools,
            notes: effect.notes.clone(),
        }
    }

    pub(super) fn new(run: TraceId) -> Self {
        Self {
            run,
            opening: None,
            agent_file: None,
            agent_digest: None,
            destinations: Vec::new(),
            definitions: Vec::new(),
            defined_by: HashMap::new(),
            answers: HashMap::new(),
            outcomes: HashMap::new(),
            verdicts: HashMap::new(),
            open_calls: BTreeMap::new(),
            last_requests: HashMap::new(),
            ending: None,
            exported: HashMap::new(),
            active_ns: 0,
            last_ns: 0,
            span_log: SpanLog::new(run),
        }
    }

    pub(super) fn apply(&mut self, time_ns: u64, record: Record) {
        self.span_log.apply(time_ns, &record, self.last_ns);
        if !record.is_bookkeeping() {
            self.advance_clock(time_ns, &record);
        }

        match record {
            Record::Opened { opening, .. } => self.opening = Some(opening),
            Record::Started {
                agent_file,
                digest,
                destinations,
            } => {
                self.agent_file = agent_file;
                self.agent_digest = Some(digest);
                self.destinations = destinations;
                self.ending = None;
            }
            Record::Defined { definition } => self.definitions.push(definition.into()),
            Record::ModelAsked { key, request } => self.apply_request(&key, *request),
            Record::AttemptFailed { .. } => {}
            Record::ModelAnswered {
                key, place, answer, ..
            } => {
                self.pin_definition(&key, &place);
                self.answers.insert(key, answer);
            }
            Record::ApprovalAsked {
                call,
                arguments,
                digest,
            } => self.open_call(call, arguments, Stage::AwaitsApproval { digest }),
            Record::Decided {
                key,
                digest,
                approved: true,
                ..
            } => self.set_stage(&key, Stage::Approved { digest }),
            Record::Decided { key, reason, .. } => self.set_stage(&key, Stage::Denied { reason }),
            Record::ToolIntended {
                call,
                place,
                arguments,
                idempotency_key,
            } => {
                self.pin_definition(&call.key, &place);
                let stage = if idempotency_key == DELEGATED {
                    Stage::Delegated
                } else {
                    Stage::Intended { idempotency_key }
                };
                self.open_call(call, arguments, stage);
            }
            Record::NotHappened { key, .. } => self.set_stage(&key, Stage::NotHappened),
            Record::ToolReturned { key, outcome, .. } => {
                self.set_stage(&key, Stage::Returned(outcome));
            }
            Record::ToolFinished {
                call,
                place,
                outcome,
                ..
            } => {
                self.pin_definition(&call.key, &place);
                self.open_calls.remove(&call.key);
                self.outcomes.insert(call.key, outcome);
            }
            Record::Verified {
                key,
                place,
                complaint,
                ..
            } => {
                self.pin_definition(&key, &place);
                self.verdicts.insert(key, complaint);
            }
            Record::Ended { ending } => self.ending = Some(ending),
            Record::Exported { destination, spans } => {
                self.exported.insert(destination, spans);
            }
        }
    }

    /// Counts the time since the last record, if a process was driving the run all the while.
    fn advance_clock(&mut self, time_ns: u64, record: &Record) {
        let is_in_segment = self.agent_digest.is_some() && self.ending.is_none();
        let follows_crash = matches!(record, Record::Ended { ending } if ending.is_crash());
        if is_in_segment && !follows_crash {
            let elapsed_ns = time_ns.saturating_sub(self.last_ns);
            self.active_ns = self.active_ns.saturating_add(elapsed_ns);
        }
        self.last_ns = time_ns;
    }

    fn apply_request(&mut self, key: &str, delta: RequestDelta) {
        let lane = lane_of(key).to_owned();
        let request = self.last_requests.entry(lane).or_default();
        request.messages.truncate(delta.kept);
        request.messages.extend(delta.added);
        if let Some(tools) = delta.tools {
            request.tools = tools;
        }
    }

    /// Ties a top-level effect to the definition under which its first step was made.
    fn pin_definition(&mut self, key: &str, place: &Place) {
        let root = root_of(key).to_owned();
        self.defined_by.entry(root).or_insert(place.defined_by);
    }

    fn open_call(&mut self, call: ToolEffect, arguments: Json, stage: Stage) {
        let open_call = OpenCall {
            call,
            arguments,
            stage,
        };
        self.open_calls
            .insert(open_call.call.key.clone(), open_call);
    }

    fn set_stage(&mut self, key: &str, stage: Stage) {
        if let Some(open_call) = self.open_calls.get_mut(key) {
            open_call.stage = stage;
        }
    }
}

impl Stage {
    /// Whether the call has got as far as the intent to run its tool.
    pub(crate) fn was_intended(&self) -> bool {
        matches!(
            self,
            Self::Intended { .. } | Self::NotHappened | Self::Returned(_)
        )
    }
}

impl OpenCall {
    /// Whether the call may have changed something, without anyone knowing if it did.
    pub(crate) fn is_in_doubt(&self) -> bool {
        matches!(self.stage, Stage::Intended { .. }) && self.call.effect != Effect::Read
    }

    fn pending(&self) -> Option<Pending> {
        let mut pending = Pending {
            call: self.call.key.clone(),
            tool: self.call.name.clone(),
            arguments: self.arguments.clone(),
            digest: None,
            idempotency_key: None,
        };
        match &self.stage {
            Stage::AwaitsApproval { digest } => pending.digest = Some(digest.clone()),
            Stage::Intended { idempotency_key } if self.is_in_doubt() => {
                pending.idempotency_key = Some(idempotency_key.clone());
            }
            _ => return None,
        }
        Some(pending)
    }
}

fn common_prefix_length(left: &[Message], right: &[Message]) -> usize {
    let pairs = left.iter().zip(right);
    pairs.take_while(|(a, b)| is_same_message(a, b)).count()
}

/// Most messages share their parts with the last request's, which spares comparing the text.
fn is_same_message(a: &Message, b: &Message) -> bool {
    a.role == b.role && (Arc::ptr_eq(&a.parts, &b.parts) || a.parts == b.parts)
}
