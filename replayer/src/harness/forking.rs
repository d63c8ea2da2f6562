//! Answers the harness from the recording up to a checkpoint, and lets it go live from there.

use backtrail_analysis::Recording;
use backtrail_domain::{Json, ModelError, Outcome, Reply, Span, Step};
use backtrail_harness_lite::rerun::{
    Answer, Handling, Interceptor, ModelEffect, ToolEffect, ToolError, ToolOutcome,
};
use backtrail_harness_lite::{Effect, Ending};
use backtrail_providers::is_signed_reasoning;
use parking_lot::Mutex;

use super::live::Live;
use super::script::{self, RecordedEffect, Script, root_number};
use crate::edits::Edits;
use crate::report::Report;
use crate::tools::{RecordedTools, is_handoff, was_called_with};

pub(super) struct Forking<'a> {
    recording: &'a Recording,
    edits: &'a Edits,
    /// `None` when another framework made the recording, and the harness starts at the checkpoint.
    script: Option<&'a Script<'a>>,
    /// The top-level effect that holds the checkpoint.
    checkpoint_root: usize,
    /// Whether an agent file supplies tools that can really run.
    has_tools: bool,
    tools: Mutex<RecordedTools>,
    report: Mutex<Report>,
}

impl<'a> Forking<'a> {
    /// For a harness run, which is driven again from its first step.
    pub(super) fn from_start(
        recording: &'a Recording,
        edits: &'a Edits,
        live: &Live,
        report: Report,
        script: &'a Script<'a>,
    ) -> Self {
        Self {
            script: Some(script),
            checkpoint_root: script.root_at(edits.fork.at),
            ..Self::at_checkpoint(recording, edits, live, report, &[])
        }
    }

    /// For a conversation that the harness takes over after `past_steps`.
    pub(super) fn at_checkpoint(
        recording: &'a Recording,
        edits: &'a Edits,
        live: &Live,
        report: Report,
        past_steps: &[&Step],
    ) -> Self {
        let mut tools = RecordedTools::new(recording);
        for step in past_steps {
            tools.mark_used(step);
        }
        Self {
            recording,
            edits,
            script: None,
            checkpoint_root: 0,
            has_tools: live.has_tools(),
            tools: Mutex::new(tools),
            report: Mutex::new(report),
        }
    }

    pub(super) fn into_report(self) -> Report {
        self.report.into_inner()
    }

    fn recorded_effect(&self, key: &str) -> Option<RecordedEffect<'a>> {
        self.script?.effects.get(key).copied()
    }

    fn is_in_earlier_root(&self, key: &str) -> bool {
        root_number(key) < self.checkpoint_root
    }

    /// Whether a recorded answer was perhaps given to another prompt than the fork has for it, so
    /// that the provider would refuse its signed thinking. A sub-agent that holds the checkpoint
    /// has the edits from its start.
    fn may_follow_other_prompt(&self, key: &str) -> bool {
        !self.is_in_earlier_root(key) || self.script.is_some_and(|script| script.is_redacted)
    }

    fn step_before_checkpoint(&self, key: &str) -> Option<(&'a Span, &'a Step)> {
        let effect = self.recorded_effect(key)?;
        let step = effect.step?;
        if step.number >= self.edits.fork.at {
            return None;
        }
        Some((effect.span, step))
    }

    /// The edit stands for the call at its place, and for every later one with its arguments.
    fn edited_result(&self, call: &ToolEffect) -> Option<&str> {
        let edit = self.edits.result.as_ref()?;
        let step_here = self.recorded_effect(&call.key).and_then(|here| here.step);
        let is_at_its_place = step_here.is_some_and(|step| step.number == edit.step.number);
        let is_same_call =
            edit.step.name() == call.name && was_called_with(&edit.step, &call.arguments, &[]);
        if is_at_its_place || is_same_call {
            Some(&edit.new_result)
        } else {
            None
        }
    }

    fn recorded_outcome(&self, call: &ToolEffect) -> Option<ToolOutcome> {
        let mut tools = self.tools.lock();
        if let Some((_, step)) = self.step_before_checkpoint(&call.key) {
            // A sub-agent is entered, since the checkpoint may be inside it.
            if matches!(call.handling, Handling::Delegate) {
                return None;
            }
            tools.mark_used(step);
            return Some(script::tool_outcome(self.recording, step));
        }
        if let Some(result) = self.edited_result(call) {
            return Some(ToolOutcome::ok(result));
        }
        if matches!(call.handling, Handling::Delegate | Handling::Settled(_)) {
            return None;
        }
        let step = tools.take_or_repeat(&call.name, &call.arguments)?;
        Some(script::tool_outcome(self.recording, &step))
    }

    /// For a call that the recording lacks.
    fn reason_not_to_run(&self, call: &ToolEffect) -> Option<&'static str> {
        match call.handling {
            Handling::Delegate | Handling::Settled(_) => None,
            _ if !self.has_tools => Some("there is no agent file to run it from"),
            Handling::RunOnceApproved => Some("it needs approval"),
            Handling::Run if call.effect == Effect::Read || self.edits.fork.run_tools => None,
            Handling::Run => Some("it has effects, which --run-tools allows"),
        }
    }
}

impl Interceptor for Forking<'_> {
    fn defined_by(&self, key: &str) -> Option<u32> {
        if !self.is_in_earlier_root(key) {
            return None;
        }
        self.script?.defined_by.get(key).copied()
    }

    fn model(&self, effect: &ModelEffect) -> Answer<Result<Reply, ModelError>> {
        let mut report = self.report.lock();
        if let Some((span, step)) = self.step_before_checkpoint(&effect.key)
            && let Some(mut answer) = script::model_answer(span, step)
        {
            if let Ok(reply) = &mut answer
                && self.may_follow_other_prompt(&effect.key)
            {
                reply.parts.retain(|part| !is_signed_reasoning(part));
            }
            report.matched_model_calls += 1;
            return Answer::Recorded(answer);
        }
        report.live_model_calls += 1;
        Answer::Live
    }

    fn tool(&self, call: &ToolEffect) -> Answer<(Json, ToolOutcome)> {
        if self.script.is_none() && is_handoff(&call.name) {
            let message = format!(
                "the model hands over with {}, and only the program knows the next agent: add `--sealed -- COMMAND`",
                call.name
            );
            return Answer::Stop(Ending::stopped(
                Outcome::Incomplete,
                "needs_program",
                message,
            ));
        }
        if let Some(outcome) = self.recorded_outcome(call) {
            self.report.lock().recorded_tool_results += 1;
            return Answer::Recorded((call.arguments.clone(), outcome));
        }
        let Some(reason) = self.reason_not_to_run(call) else {
            return Answer::Live;
        };
        let name = &call.name;
        self.report.lock().note(format!(
            "{name} was not run: the recording has no such call, and {reason}"
        ));
        let for_the_model = format!("{name} was not run: it is switched off in this session.");
        let outcome = ToolOutcome::failed(ToolError::NotRun, for_the_model);
        Answer::Recorded((call.arguments.clone(), outcome))
    }

    fn verify(&self, key: &str) -> Answer<Option<String>> {
        if self.is_in_earlier_root(key)
            && let Some(effect) = self.recorded_effect(key)
        {
            return Answer::Recorded(script::feedback(effect.span));
        }
        if !self.has_tools {
            self.report.lock().note(
                "the answer was not verified: there is no agent file to run the verifier from",
            );
        }
        Answer::Live
    }
}
