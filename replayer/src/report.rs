//! What came of a replay or a fork.

use std::collections::BTreeSet;

use backtrail_analysis::{Comparison, Difference, Recording};
use backtrail_domain::{LinkKind, ModelError, RunLink, Trace, TraceId, names};
use backtrail_harness_lite::rerun::new_run_id;
use serde::Serialize;
use utoipa::ToSchema;

use crate::process::ProgramEnd;
use crate::tools::FunctionCall;

#[derive(Debug)]
#[non_exhaustive]
pub struct Trial {
    pub report: Report,
    /// The new run, linked to the recorded one.
    pub trace: Trace,
    /// What the program printed, if that was captured.
    pub output: String,
    /// `None` when the harness drove the run.
    pub program_end: Option<ProgramEnd>,
    /// The program exported no spans, so `trace` has only what the endpoint saw.
    pub(crate) is_seen_from_outside: bool,
    /// Each call that a hook or a wrapper asked about. A tool is called less often than the model
    /// asks for it if the program holds a call back, and more often if the program repeats one.
    pub function_calls: Vec<FunctionCall>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Report {
    pub recorded: TraceId,
    pub run: TraceId,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub recorded_model_calls: usize,
    pub matched_model_calls: usize,
    pub live_model_calls: usize,
    pub recorded_tool_results: usize,
    /// The equivalences and volatile rules that some match needed.
    pub rules: BTreeSet<String>,
    /// What the trace could not show.
    pub unchecked: BTreeSet<&'static str>,
    pub notes: BTreeSet<String>,
    /// In a sealed program, the tools whose real code ran.
    pub tools_run: BTreeSet<String>,
    /// What a sealed program tried to reach, and could not.
    pub denied: BTreeSet<String>,
    /// Whether a program's ending was compared with the recorded one.
    #[serde(skip)]
    pub(crate) was_ending_checked: bool,
    /// Why the live model failed the last request that a program sent it, if it did.
    #[serde(skip)]
    pub(crate) last_live_failure: Option<ModelError>,
    /// The finish reason of the live model's last reply to a program.
    #[serde(skip)]
    pub(crate) last_live_finish: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(tag = "verdict", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    Reproduced,
    Diverged(Divergence),
    /// The user stopped it before this step.
    Stopped {
        step: usize,
    },
    Forked {
        step: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Divergence {
    pub step: usize,
    #[serde(flatten)]
    pub difference: Difference,
    /// The tool step whose result changed, when that is the difference.
    pub tool_step: Option<usize>,
    /// Volatile rules under which the two would match.
    pub suggested_rules: Vec<&'static str>,
    #[serde(skip)]
    pub kind: DivergenceKind,
}

/// What a divergence is about, which decides what the user can do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DivergenceKind {
    /// The agent asks something that the recording has no answer to.
    Request,
    /// It stopped early, or did not end as it had.
    Ending,
}

impl Trial {
    pub(crate) fn new(report: Report, trace: Trace) -> Self {
        Self {
            report,
            trace,
            output: String::new(),
            program_end: None,
            is_seen_from_outside: false,
            function_calls: Vec::new(),
        }
    }

    /// The new run as it is to be kept, which for a replay is with its verdict.
    pub fn into_trace(mut self) -> Trace {
        let verdict = match self.report.verdict {
            Verdict::Reproduced => "reproduced",
            Verdict::Diverged(_) => "diverged",
            Verdict::Stopped { .. } => "stopped",
            Verdict::Forked { .. } => return self.trace,
        };
        let spans = self.trace.spans.iter_mut();
        for span in spans.filter(|span| span.attributes.get(names::LINK).is_some()) {
            span.attributes.push(names::VERDICT, verdict);
        }
        self.trace
    }
}

impl Report {
    /// A replay counts as reproduced until something says otherwise.
    pub(crate) fn of_replay(recording: &Recording) -> Self {
        Self {
            recorded: recording.run.summary.trace_id,
            run: new_run_id(),
            verdict: Verdict::Reproduced,
            recorded_model_calls: recording.run.summary.model_calls,
            matched_model_calls: 0,
            live_model_calls: 0,
            recorded_tool_results: 0,
            rules: BTreeSet::new(),
            unchecked: BTreeSet::new(),
            notes: BTreeSet::new(),
            tools_run: BTreeSet::new(),
            denied: BTreeSet::new(),
            was_ending_checked: false,
            last_live_failure: None,
            last_live_finish: None,
        }
    }

    pub(crate) fn of_fork(recording: &Recording, step: usize) -> Self {
        Self {
            verdict: Verdict::Forked { step },
            ..Self::of_replay(recording)
        }
    }

    /// How the new run refers to the recorded one. Ask before the verdict can have changed.
    pub(crate) fn link(&self) -> RunLink {
        let (kind, at_step) = match self.verdict {
            Verdict::Forked { step } => (LinkKind::Fork, Some(step)),
            _ => (LinkKind::Replay, None),
        };
        RunLink {
            kind,
            trace_id: self.recorded,
            at_step,
        }
    }

    /// Whether the replay has been cut short, so that nothing more is answered.
    pub(crate) fn is_over(&self) -> bool {
        matches!(self.verdict, Verdict::Diverged(_) | Verdict::Stopped { .. })
    }

    pub(crate) fn note(&mut self, note: impl Into<String>) {
        self.notes.insert(note.into());
    }

    pub(crate) fn count_match(&mut self, comparison: Comparison) {
        self.matched_model_calls += 1;
        self.note_comparison(comparison);
    }

    pub(crate) fn note_comparison(&mut self, comparison: Comparison) {
        let rules = comparison.rules.iter().map(ToString::to_string);
        self.rules.extend(rules);
        self.unchecked.extend(comparison.unchecked);
    }

    /// Only the first divergence counts. Gives a line for the agent that says what it was.
    pub(crate) fn diverge(
        &mut self,
        recording: &Recording,
        step: usize,
        difference: Difference,
    ) -> String {
        let line = format!("the replay diverged at step {step}: {}", difference.field);
        if !self.is_over() {
            self.verdict = Verdict::Diverged(Divergence {
                step,
                suggested_rules: difference.suggested_rules(),
                tool_step: changed_tool_step(recording, step, &difference),
                difference,
                kind: DivergenceKind::Request,
            });
        }
        line
    }

    pub(crate) fn diverge_in_ending(&mut self, step: usize, difference: Difference) {
        if !self.is_over() {
            self.verdict = Verdict::Diverged(Divergence {
                step,
                difference,
                tool_step: None,
                suggested_rules: Vec::new(),
                kind: DivergenceKind::Ending,
            });
        }
    }
}

/// A changed result shows at the model call that receives it. This finds the call that gave it.
fn changed_tool_step(recording: &Recording, step: usize, difference: &Difference) -> Option<usize> {
    let earlier_steps = recording.run.steps.iter().take(step.saturating_sub(1));
    let mut earlier_calls = earlier_steps.filter_map(|step| Some((step.number, step.tool()?)));

    let by_id = earlier_calls
        .clone()
        .rfind(|(_, call)| call.id.is_some() && call.id == difference.result_of);
    // Some senders record no id in the prompt, or another one.
    let by_name =
        earlier_calls.rfind(|(_, call)| difference.field == format!("result of {}", call.name));
    by_id.or(by_name).map(|(number, _)| number)
}
