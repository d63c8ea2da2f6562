//! Answers the harness from its recording for as long as it asks for the same things.

use std::collections::HashSet;
use std::ops::Add;

use backtrail_analysis::{Difference, Recording};
use backtrail_domain::{Json, ModelError, Outcome, Reply, Span, Step, Usage, names};
use backtrail_harness_lite::rerun::{
    Answer, Handling, Interceptor, ModelEffect, ToolEffect, ToolError, ToolOutcome,
};
use backtrail_harness_lite::{Definition, Ending, Rules};
use parking_lot::Mutex;

use super::request_check;
use super::script::{self, RecordedEffect, Script, root_number};
use crate::plan::{OnChange, Plan};
use crate::report::{Report, Verdict};

pub(super) struct Strict<'a> {
    recording: &'a Recording,
    script: &'a Script<'a>,
    plan: &'a Plan,
    /// The cap on the whole run's tokens that the replayed agent has, sub-agents included.
    token_cap: Option<u64>,
    report: Mutex<Report>,
    /// The keys of the effects that have been asked for.
    replayed: Mutex<HashSet<String>>,
}

/// An answer from the recording, or how the replay ends for want of one.
type Recorded<T> = Result<T, Ending>;

impl<'a> Strict<'a> {
    pub(super) fn new(
        recording: &'a Recording,
        script: &'a Script<'a>,
        plan: &'a Plan,
        definitions: &[Definition],
        report: Report,
    ) -> Self {
        let token_cap = match definitions.last() {
            Some(latest) if latest.rules >= Rules::Second => latest.max_tokens,
            _ => None,
        };
        Self {
            recording,
            script,
            plan,
            token_cap,
            report: Mutex::new(report),
            replayed: Mutex::default(),
        }
    }

    /// Checks that nothing recorded was left out, and that the run ended as it had.
    pub(super) fn finish(self, ending: &Ending) -> Report {
        if self.plan.on_change == OnChange::Diverge
            && let Some(difference) = self.difference_in(ending)
        {
            self.diverge(self.next_step(), difference);
        }
        self.report.into_inner()
    }

    fn difference_in(&self, ending: &Ending) -> Option<Difference> {
        let reason = reason_for(ending.outcome, ending.stop_reason.as_deref());
        let now = format!("the run ends: {reason}");
        if let Some(step) = self.recording.run.step(self.next_step()) {
            let recorded = format!("{} {}", step.kind(), step.name());
            return Some(Difference::new("next step", recorded, now));
        }

        let summary = &self.recording.run.summary;
        let recorded_reason = reason_for(summary.outcome, summary.stop_reason.as_deref());
        if !summary.outcome.is_final() || recorded_reason == reason {
            return None;
        }
        let recorded = format!("the run ends: {recorded_reason}");
        Some(Difference::new("ending", recorded, now))
    }

    fn recorded_model_answer(&self, effect: &ModelEffect) -> Recorded<Result<Reply, ModelError>> {
        const ATTEMPTED: &str = "a model call";
        let (span, step) = self.take_step(&effect.key, ATTEMPTED, |step| step.model().is_some())?;

        let volatile = &self.plan.volatile;
        let mut comparison =
            request_check::compare(self.recording, span, step, &effect.request, volatile);
        if let Some(difference) = comparison.difference.take()
            && self.plan.on_change == OnChange::Diverge
        {
            return Err(self.diverge(step.number, difference));
        }
        let Some(answer) = script::model_answer(span, step) else {
            let difference = Difference::new("answer", "(cut short in the trace)", ATTEMPTED);
            return Err(self.diverge(step.number, difference));
        };
        self.report.lock().count_match(comparison);
        Ok(answer)
    }

    fn take_tool_step(&self, call: &ToolEffect) -> Recorded<(&'a Span, &'a Step)> {
        let attempted = format!("tool {}", call.name);
        self.take_step(&call.key, &attempted, |step| step.name() == call.name)
    }

    fn recorded_tool_outcome(&self, call: &ToolEffect) -> Recorded<(Json, ToolOutcome)> {
        let (span, step) = self.take_tool_step(call)?;
        let outcome = script::tool_outcome(self.recording, step);
        if let Some(difference) = difference_in_validity(call, &outcome) {
            return Err(self.diverge(step.number, difference));
        }
        self.report.lock().recorded_tool_results += 1;

        let was_rewritten_by_hook = span.attributes.get(names::REQUESTED_ARGUMENTS).is_some();
        let arguments = if was_rewritten_by_hook {
            script::tool_arguments(step)
        } else {
            call.arguments.clone()
        };
        Ok((arguments, outcome))
    }

    fn recorded_feedback(&self, key: &str) -> Recorded<Option<String>> {
        const ATTEMPTED: &str = "a verification";
        let effect = self.effect_at(key, ATTEMPTED)?;
        if effect.step.is_some() {
            return Err(self.other_step(&effect.span.name, ATTEMPTED));
        }
        self.replayed.lock().insert(key.to_owned());
        Ok(script::feedback(effect.span))
    }

    /// The recorded step at this key, if it is of the kind that the harness attempts.
    fn take_step(
        &self,
        key: &str,
        attempted: &str,
        is_same_kind: impl Fn(&Step) -> bool,
    ) -> Recorded<(&'a Span, &'a Step)> {
        let effect = self.effect_at(key, attempted)?;
        let Some(step) = effect.step.filter(|step| is_same_kind(step)) else {
            return Err(self.other_step(&effect.span.name, attempted));
        };
        self.replayed.lock().insert(key.to_owned());

        if self.plan.stops_before(self.recording, step) {
            self.report.lock().verdict = Verdict::Stopped { step: step.number };
            let message = format!("stopped before step {}", step.number);
            return Err(Ending::stopped(Outcome::Incomplete, "stopped", message));
        }
        Ok((effect.span, step))
    }

    fn effect_at(&self, key: &str, attempted: &str) -> Recorded<RecordedEffect<'a>> {
        if let Some(effect) = self.script.effects.get(key) {
            return Ok(*effect);
        }
        if self.was_cut_off_at(key) {
            return Err(self.end_with_recording());
        }
        Err(self.other_step("(nothing more)", attempted))
    }

    /// Whether the recorded run was stopped from outside, and this is where.
    fn was_cut_off_at(&self, key: &str) -> bool {
        let summary = &self.recording.run.summary;
        let ran_out_of_time = summary.stop_reason.as_deref() == Some("time_cap");
        let was_cut_off =
            !summary.outcome.is_final() || ran_out_of_time || self.ran_out_of_tokens();
        was_cut_off && root_number(key) >= self.script.last_root()
    }

    /// Which call of a sub-agent meets the cap depends on how far the others had got. So the replay
    /// takes the place from the recording, if the agent's cap would still have been reached.
    fn ran_out_of_tokens(&self) -> bool {
        let run = &self.recording.run;
        let usages = run.steps.iter().filter_map(|step| step.model()?.usage);
        let tokens = usages.fold(Usage::default(), Usage::add).total();
        run.summary.stop_reason.as_deref() == Some("token_cap")
            && self.token_cap.is_some_and(|cap| tokens >= cap)
    }

    fn end_with_recording(&self) -> Ending {
        // Effects that were under way beside this one are not owed.
        let all_keys = self.script.effects.keys().cloned();
        self.replayed.lock().extend(all_keys);

        let summary = &self.recording.run.summary;
        let outcome = match summary.outcome {
            Outcome::Running => Outcome::Incomplete,
            other => other,
        };
        let reason = summary.stop_reason.as_deref().unwrap_or("recording_ended");
        Ending::stopped(outcome, reason, "the recording ends here")
    }

    fn other_step(&self, recorded: &str, attempted: &str) -> Ending {
        let difference = Difference::new("next step", recorded, attempted);
        self.diverge(self.next_step(), difference)
    }

    fn diverge(&self, step: usize, difference: Difference) -> Ending {
        let message = self.report.lock().diverge(self.recording, step, difference);
        Ending::stopped(Outcome::Error, "diverged", message)
    }

    /// The first step that has not been replayed, or one past the end.
    fn next_step(&self) -> usize {
        let replayed = self.replayed.lock();
        let effects = self.script.effects.iter();
        effects
            .filter(|(key, _)| !replayed.contains(*key))
            .filter_map(|(_, effect)| Some(effect.step?.number))
            .min()
            .unwrap_or(self.recording.run.steps.len() + 1)
    }
}

impl Interceptor for Strict<'_> {
    fn defined_by(&self, key: &str) -> Option<u32> {
        self.script.defined_by.get(key).copied()
    }

    fn model(&self, effect: &ModelEffect) -> Answer<Result<Reply, ModelError>> {
        into_answer(self.recorded_model_answer(effect))
    }

    fn tool(&self, call: &ToolEffect) -> Answer<(Json, ToolOutcome)> {
        if !matches!(call.handling, Handling::Delegate) {
            return into_answer(self.recorded_tool_outcome(call));
        }
        // A sub-agent is entered, and its own steps are replayed. One that never ended has no span.
        if self.script.effects.contains_key(&call.key)
            && let Err(ending) = self.take_tool_step(call)
        {
            return Answer::Stop(ending);
        }
        Answer::Live
    }

    fn verify(&self, key: &str) -> Answer<Option<String>> {
        into_answer(self.recorded_feedback(key))
    }
}

fn into_answer<T>(recorded: Recorded<T>) -> Answer<T> {
    recorded.map_or_else(Answer::Stop, Answer::Recorded)
}

fn reason_for(outcome: Outcome, stop_reason: Option<&str>) -> &str {
    stop_reason.unwrap_or(outcome.as_str())
}

/// A changed schema can make a recorded call invalid, or a rejected one valid.
fn difference_in_validity(call: &ToolEffect, recorded: &ToolOutcome) -> Option<Difference> {
    let rejected_then = rejection(recorded);
    let rejected_now = match &call.handling {
        Handling::Settled(outcome) => rejection(outcome),
        _ => None,
    };
    if rejected_then.is_some() == rejected_now.is_some() {
        return None;
    }
    Some(Difference::new(
        format!("validity of the call to {}", call.name),
        rejected_then.unwrap_or("the call runs"),
        rejected_now.unwrap_or("the call runs"),
    ))
}

fn rejection(outcome: &ToolOutcome) -> Option<&str> {
    match outcome.error {
        Some(ToolError::UnknownTool | ToolError::MalformedJson | ToolError::SchemaViolation) => {
            Some(&outcome.output)
        }
        _ => None,
    }
}
