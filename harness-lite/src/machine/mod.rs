//! The loop, as a state machine.
//!
//! The driver asks [`Machine::next`] what to do, does it, and reports the outcome to
//! [`Machine::model_answered`], [`Machine::tools_finished`] or [`Machine::verified`].
//!
//! Invariant: nothing here reads a clock, a file or the network, so the same definitions and
//! outcomes always give the same effects. Recorded runs depend on that, down to the wording of the
//! prompts that it adds.

mod budget;
mod calls;
mod context;
mod effects;
mod ending;
mod guard;
mod images;
mod outputs;
mod request;
mod thinking;

use std::mem;

use backtrail_domain::{Message, ModelError, Part, Prompt, Reply, Role, ToolRequest, text};
use backtrail_providers::Finish;

use self::calls::CallChecker;
use self::context::Context;
pub(crate) use self::context::DENIED;
use self::effects::NoteKind;
pub(crate) use self::effects::{FinishedCall, Next};
pub use self::effects::{Handling, ModelEffect, Purpose, ToolEffect, ToolError, ToolOutcome};
pub use self::ending::Ending;
pub(crate) use self::ending::{StopReason, for_token_cap};
use self::guard::{StallGuard, Verdict};
use self::outputs::LongOutputs;
pub(crate) use self::outputs::READ_OUTPUT;
use crate::definition::Definition;
use crate::key::{TOP_LANE, effect_key};
use crate::rules::Rules;

const PLAN: &str = "Before you act, write a short numbered plan for this task. Call no tool yet.";
const REPLAN: &str =
    "That failed. Write a revised numbered plan for what remains. Call no tool yet.";
const CARRY_OUT_PLAN: &str = "Carry out the plan.";

/// One agent's state. A sub-agent has a machine of its own.
pub(crate) struct Machine {
    lane: String,
    finished_effects: usize,
    phase: Phase,
    context: Context,
    long_outputs: LongOutputs,
    call_checker: CallChecker,
    stall_guard: StallGuard,
    /// What the policies have done since the last request. See [`ModelEffect::notes`].
    notes: Vec<(String, String)>,
    turns: usize,
    tokens: u64,
    /// For a sub-agent, its share of the tokens that its parent has left.
    allowance: Option<u64>,
    plans: usize,
    /// Turns in a row that had a call which could not run.
    bad_turns: usize,
    failed_verifications: usize,
    /// Set at the start and after a failure. It matters only to an agent that plans.
    needs_plan: bool,
    /// Whether a person denied one of the latest tool calls.
    was_denied: bool,
}

/// The definition that a step runs under. Every resume brings a new one, with a higher number.
#[derive(Clone, Copy)]
pub(crate) struct Revision<'a> {
    pub(crate) definition: &'a Definition,
    pub(crate) number: u32,
}

enum Phase {
    /// The model is to be asked.
    Ready,
    AwaitingModel(Purpose),
    AwaitingTools(Vec<ToolRequest>),
    /// The model has answered, and the verifier, if there is one, has yet to agree.
    Answered(String),
    Verified(String),
    /// The run has stopped, but goes on under a later revision, and so when it is resumed.
    Failed {
        revision: u32,
        ending: Ending,
    },
}

impl Machine {
    pub(crate) fn new(lane: &str, messages: Vec<Message>) -> Self {
        Self {
            lane: lane.to_owned(),
            finished_effects: 0,
            phase: Phase::Ready,
            context: Context::new(messages),
            long_outputs: LongOutputs::default(),
            call_checker: CallChecker::default(),
            stall_guard: StallGuard::default(),
            notes: Vec::new(),
            turns: 0,
            tokens: 0,
            allowance: None,
            plans: 0,
            bad_turns: 0,
            failed_verifications: 0,
            needs_plan: true,
            was_denied: false,
        }
    }

    pub(crate) fn with_allowance(mut self, tokens: Option<u64>) -> Self {
        self.allowance = tokens;
        self
    }

    /// The key of the next effect.
    pub(crate) fn key(&self) -> String {
        effect_key(&self.lane, self.finished_effects + 1)
    }

    /// The tokens used so far, those of sub-agents included.
    pub(crate) fn tokens(&self) -> u64 {
        self.tokens
    }

    /// What each sub-agent among these calls may spend.
    ///
    /// The top-level agent sets no limit here. The driver holds the whole run to its cap, so that
    /// a sub-agent goes on where it was when the cap is raised.
    pub(crate) fn allowance_for(
        &self,
        calls: &[ToolEffect],
        definition: &Definition,
    ) -> Option<u64> {
        if self.lane == TOP_LANE || definition.rules < Rules::Second {
            return None;
        }
        let tokens_left = self.token_cap(definition)?.saturating_sub(self.tokens);
        let sub_agents = calls
            .iter()
            .filter(|call| matches!(call.handling, Handling::Delegate));
        tokens_left.checked_div(sub_agents.count() as u64)
    }

    pub(crate) fn next(&mut self, current: Revision) -> Next {
        let definition = current.definition;
        let key = self.key();
        match &self.phase {
            Phase::Failed { revision, ending } if *revision >= current.number => {
                Next::Finish(ending.clone())
            }
            Phase::Ready | Phase::AwaitingModel(_) | Phase::Failed { .. } => {
                match self.cap_reached(definition) {
                    Some(ending) => Next::Finish(ending),
                    None => Next::Model(self.ask_model(definition)),
                }
            }
            Phase::AwaitingTools(requests) => {
                let checker = &mut self.call_checker;
                Next::Tools(checker.effects(&key, requests, definition, &self.long_outputs))
            }
            Phase::Answered(answer) if definition.max_verifications > 0 => Next::Verify {
                key,
                answer: answer.clone(),
            },
            Phase::Answered(answer) | Phase::Verified(answer) => {
                let mut ending = Ending::answered(answer.clone());
                if self.was_denied {
                    ending.stop_reason = Some(StopReason::Denied.to_string());
                }
                Next::Finish(ending)
            }
        }
    }

    pub(crate) fn model_answered(&mut self, answer: Result<Reply, ModelError>, current: Revision) {
        let key = self.key();
        let phase = mem::replace(&mut self.phase, Phase::Ready);
        self.finished_effects += 1;

        let reply = match answer {
            Ok(reply) => reply,
            Err(error) => {
                self.fail(current, StopReason::ModelError, error.message);
                return;
            }
        };
        self.add_tokens(reply.usage.unwrap_or_default().total());

        let reads_finish = current.definition.rules >= Rules::Second;
        // The reply stays out of the conversation, so a resumed run asks the same again.
        if reads_finish && let Some(ending) = ending::for_unusable(&reply) {
            self.phase = Phase::Failed {
                revision: current.number,
                ending,
            };
            return;
        }
        let is_paused = reads_finish && Finish::of(&reply) == Finish::Paused;

        match phase {
            Phase::AwaitingModel(Purpose::Compaction) => {
                let summary = Part::text_of(&reply.parts).unwrap_or_default();
                self.context.compact(&summary, current.definition.context);
            }
            Phase::AwaitingModel(Purpose::Plan) => self.accept_plan(&reply.parts),
            _ => self.accept_turn(&key, reply.parts),
        }
        if is_paused && matches!(self.phase, Phase::Answered(_)) {
            self.phase = Phase::Ready;
        }
    }

    /// `calls` are in the order that the model asked for them, whichever finished first.
    pub(crate) fn tools_finished(&mut self, calls: &[FinishedCall], current: Revision) {
        let definition = current.definition;
        self.finished_effects += 1;
        self.phase = Phase::Ready;

        let results = self.long_outputs.results_message(calls, definition);
        self.context.push(results);
        for call in calls {
            self.add_tokens(call.outcome.tokens);
        }

        let errors: Vec<_> = calls.iter().filter_map(|call| call.outcome.error).collect();
        self.was_denied = errors.contains(&ToolError::Denied);
        // A call that was only written badly says nothing against the plan.
        if errors.iter().any(|error| !error.is_bad_call()) {
            self.needs_plan = true;
        }
        if errors.iter().any(|error| error.is_bad_call()) {
            self.bad_turns += 1;
        } else {
            self.bad_turns = 0;
        }

        if self.bad_turns > definition.max_bad_calls {
            self.fail_for_bad_calls(current);
            return;
        }
        match self.stall_guard.observe(calls, definition) {
            Verdict::Continue => {}
            Verdict::Warn(stall) => self.warn_of_stall(&stall),
            Verdict::Stop(stall) => self.fail(current, StopReason::Stalled, stall),
        }
    }

    /// `complaint` is `None` when the answer passed.
    pub(crate) fn verified(
        &mut self,
        answer: String,
        complaint: Option<String>,
        current: Revision,
    ) {
        let definition = current.definition;
        self.finished_effects += 1;
        let Some(complaint) = complaint else {
            self.phase = Phase::Verified(answer);
            return;
        };

        let complaint = budget::head_and_tail(&complaint, definition.context.max_output_bytes);
        self.tell_model(format!("Your answer failed verification:\n{complaint}"));
        self.phase = Phase::Ready;
        self.needs_plan = true;

        self.failed_verifications += 1;
        if self.failed_verifications >= definition.max_verifications {
            // A resumed run gets all its attempts again.
            self.failed_verifications = 0;
            let excerpt = text::excerpt(&complaint, ending::EXCERPT_LENGTH);
            let message = format!("the answer failed verification: {excerpt}");
            self.fail(current, StopReason::VerificationFailed, message);
        }
    }

    fn cap_reached(&self, definition: &Definition) -> Option<Ending> {
        if self.turns >= definition.max_turns {
            let cap = text::count(definition.max_turns, "turn");
            return Some(StopReason::TurnCap.ending(format!("the cap of {cap} was reached")));
        }
        if let Some(cap) = self.token_cap(definition)
            && self.tokens >= cap
        {
            return Some(for_token_cap(cap));
        }
        None
    }

    fn token_cap(&self, definition: &Definition) -> Option<u64> {
        [definition.max_tokens, self.allowance]
            .into_iter()
            .flatten()
            .min()
    }

    fn ask_model(&mut self, definition: &Definition) -> ModelEffect {
        let (purpose, prompt) = self.next_prompt(definition);
        self.phase = Phase::AwaitingModel(purpose);

        ModelEffect {
            key: self.key(),
            purpose,
            provider: definition.provider,
            request: request::request_for(definition, purpose, prompt),
            notes: mem::take(&mut self.notes),
        }
    }

    /// Asks for a summary if the context is full, else for a plan if one is due, else for a turn.
    fn next_prompt(&mut self, definition: &Definition) -> (Purpose, Prompt) {
        let tools = calls::offered_tools(definition, &self.long_outputs);

        let room = budget::conversation_bytes(definition, &tools);
        if self.context.overflows(room) {
            self.clear_old_results(definition);
            if self.context.needs_summary(room) {
                let messages = self.context.summary_request(definition.context);
                return (Purpose::Compaction, Prompt::new(messages, Vec::new()));
            }
        }

        if definition.rules >= Rules::Second {
            self.context.remove_stale_thinking(definition, &tools);
        }
        let mut messages = self.context.messages_to_send(definition);
        if definition.plan && self.needs_plan && self.plans <= definition.max_replans {
            let instruction = if self.plans == 0 { PLAN } else { REPLAN };
            messages.push(Message::from_text(Role::User, instruction));
            return (Purpose::Plan, Prompt::new(messages, tools));
        }
        (Purpose::Turn, Prompt::new(messages, tools))
    }

    fn clear_old_results(&mut self, definition: &Definition) {
        let cleared = self.context.clear_old_results(definition.context);
        if cleared > 0 {
            let detail = format!("{cleared} old results were cleared");
            self.note(NoteKind::ResultsCleared, detail);
        }
    }

    fn accept_plan(&mut self, parts: &[Part]) {
        self.plans += 1;
        self.needs_plan = false;
        if let Some(plan) = Part::text_of(parts) {
            self.context.push(Message::from_text(Role::Assistant, plan));
            self.tell_model(CARRY_OUT_PLAN);
        }
    }

    fn accept_turn(&mut self, key: &str, mut parts: Vec<Part>) {
        self.turns += 1;
        calls::assign_missing_ids(key, &mut parts);

        let requests: Vec<_> = Part::requests_in(&parts).cloned().collect();
        self.phase = if requests.is_empty() {
            Phase::Answered(Part::text_of(&parts).unwrap_or_default())
        } else {
            Phase::AwaitingTools(requests)
        };
        self.context.push(Message::new(Role::Assistant, parts));
    }

    fn warn_of_stall(&mut self, stall: &str) {
        let warning = format!(
            "You are going in circles. {stall} \
             Try something different, or say that you cannot go on."
        );
        self.tell_model(&warning);
        self.note(NoteKind::StallWarning, warning);
    }

    fn fail_for_bad_calls(&mut self, current: Revision) {
        let turns = text::count(self.bad_turns, "turn");
        let message = format!("the model wrote calls that could not run for {turns} in a row");
        // A resumed run gets its whole allowance again.
        self.bad_turns = 0;
        self.fail(current, StopReason::BadToolCalls, message);
    }

    fn fail(&mut self, current: Revision, reason: StopReason, message: String) {
        self.phase = Phase::Failed {
            revision: current.number,
            ending: reason.ending(message),
        };
    }

    fn tell_model(&mut self, text: impl Into<String>) {
        self.context.push(Message::from_text(Role::User, text));
    }

    fn note(&mut self, kind: NoteKind, detail: String) {
        self.notes.push((kind.to_string(), detail));
    }

    fn add_tokens(&mut self, tokens: u64) {
        self.tokens = self.tokens.saturating_add(tokens);
    }
}
