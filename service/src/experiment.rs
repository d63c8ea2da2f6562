//! Many forks of one run: how often they end well, and which step is to blame.
//!
//! Invariant: a fork that the live model failed is no evidence either way, and no fork starts that
//! would be expected to pass the cost limit.

use std::collections::BTreeSet;
use std::sync::Arc;

use backtrail_analysis::Recording;
use backtrail_domain::{TraceId, text};
use backtrail_replayer::EndingRule;
use backtrail_replayer::blame::{Conclusion, Sample, Search, interval, is_well_as_recorded};
pub use backtrail_replayer::suite::Expect;
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::replay::{self, Fork, KeepIn, Launch, Plan, Program, Runner, Trial};
use crate::workspace::Workspace;

/// After this many failures of the live model in a row, it is taken to be away.
const MAX_FAILURES_IN_A_ROW: usize = 3;

pub struct Experiment<'a> {
    pub workspace: &'a Workspace,
    pub recording: Arc<Recording>,
    pub plan: Plan,
    /// The user's program. Without one, the harness drives the forks.
    pub launch: Option<Launch>,
    pub agent_file: Option<&'a std::path::Path>,
    /// What it is to end well.
    pub expect: Expect,
    pub max_cost_usd: f64,
    /// `None` to store no fork.
    pub keep_in: Option<KeepIn<'a>>,
    /// Hears of each fork: its step, and why it did not end well, if it did not.
    pub on_fork: &'a dyn Fn(usize, Option<&str>),
}

/// What the forks so far have taken.
#[derive(Default, Serialize)]
pub struct Spending {
    pub forks: usize,
    /// A fork whose cost is not known counts as the recorded run did from its step on.
    pub cost_usd: f64,
    /// How many forks had a call with no price or no token counts.
    pub unpriced_forks: usize,
    pub stopped_at_cost_limit: bool,
    /// Forks that are not counted, because the live model failed.
    pub model_failures: usize,
    /// What the forks' reports said, such as that a tool had no recorded answer.
    pub notes: BTreeSet<String>,
    #[serde(skip)]
    highest_cost_usd: f64,
}

/// The forks from one step.
#[derive(Serialize)]
pub struct Evidence {
    pub step: usize,
    pub samples: usize,
    /// How many ended well.
    pub ok: usize,
    /// Where the chance of that lies, with 95% confidence.
    pub interval: [f64; 2],
}

#[derive(Serialize)]
pub struct Sampled {
    #[serde(flatten)]
    pub evidence: Evidence,
    #[serde(flatten)]
    pub spending: Spending,
}

#[derive(Serialize)]
pub struct Blame {
    /// The model call after which forks no longer end well. Null if no step stands out.
    pub step: Option<usize>,
    pub finding: BlameFinding,
    /// Of that finding, if there is one fall in the rate of good endings.
    pub probability: Option<f64>,
    pub evidence: Vec<Evidence>,
    /// A stored fork from that step that ended well.
    pub good_fork: Option<TraceId>,
    #[serde(flatten)]
    pub spending: Spending,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BlameFinding {
    Step,
    /// Forks fail from every checkpoint, so no answer of the model is to blame.
    NeverSaved,
    Unclear,
}

impl Evidence {
    fn new(step: usize, samples: usize, ok: usize) -> Self {
        Self {
            step,
            samples,
            ok,
            interval: interval(ok, samples),
        }
    }
}

impl Workspace {
    /// What a test of the run would ask: that its failure is gone. `None` for a good run.
    pub fn derived_expect(&self, recording: &Recording, plan: &Plan) -> Option<Expect> {
        let run = recording.run.summary.clone();
        Expect::derive(&backtrail_replayer::suite::with_conversation_findings(
            run,
            &plan.earlier_runs,
            &self.config.analysis,
        ))
    }
}

impl Experiment<'_> {
    /// The model calls, at which a fork can go another way.
    pub fn checkpoints(&self) -> Vec<usize> {
        let steps = self.recording.run.steps.iter();
        steps
            .filter(|step| step.model().is_some())
            .map(|step| step.number)
            .collect()
    }

    /// What the recorded run cost from this step on, if its model has a price.
    pub fn recorded_cost_from(&self, step: usize) -> Option<f64> {
        let steps = self
            .recording
            .run
            .steps
            .iter()
            .filter(|later| later.number >= step);
        let answered = steps.filter(|later| later.model().is_some() && later.error().is_none());
        answered.map(|later| later.cost_usd).sum()
    }

    pub fn sample(&self, fork: &Fork, samples: usize) -> Result<Sampled> {
        replay::check(&self.recording, Some(fork))?;
        self.check_failure_can_show()?;
        let mut spending = Spending::default();
        let mut endings = Vec::new();
        while endings.len() < samples {
            let Some((trial, has_ended_well)) = self.fork_once(fork, &mut spending)? else {
                break;
            };
            endings.push(has_ended_well);
            self.keep(trial)?;
        }

        let ok = endings.iter().filter(|well| **well).count();
        Ok(Sampled {
            evidence: Evidence::new(fork.at, endings.len(), ok),
            spending,
        })
    }

    pub fn blame(&self, max_forks: usize) -> Result<Blame> {
        replay::check(&self.recording, None)?;
        let checkpoints = self.checkpoints();
        if checkpoints.is_empty() {
            return Err(Error::invalid(
                "this run has no model call to fork from",
                "`backtrail show RUN` lists its steps",
            ));
        }

        self.check_failure_can_show()?;
        self.check_failure_recurs()?;

        let mut search = Search::new(checkpoints.len());
        let mut spending = Spending::default();
        let mut good_forks = std::collections::HashMap::new();
        while spending.forks < max_forks
            && let Some(index) = search.next_checkpoint()
        {
            let fork = Fork {
                at: checkpoints[index],
                ..Fork::default()
            };
            let Some((trial, has_ended_well)) = self.fork_once(&fork, &mut spending)? else {
                break;
            };
            search.add(index, has_ended_well);
            if has_ended_well {
                good_forks.insert(index, trial);
            }
        }

        let counts = checkpoints
            .iter()
            .zip(search.counts())
            .filter(|(_, count)| count.samples > 0);
        let mut blame = Blame {
            step: None,
            finding: BlameFinding::Unclear,
            probability: None,
            evidence: counts
                .map(|(step, count)| Evidence::new(*step, count.samples, count.well))
                .collect(),
            good_fork: None,
            spending,
        };
        match search.conclusion() {
            Conclusion::LastSavable {
                checkpoint,
                probability,
            } => {
                blame.step = Some(checkpoints[checkpoint]);
                blame.finding = BlameFinding::Step;
                blame.probability = Some(probability);
                if let Some(trial) = good_forks.remove(&checkpoint) {
                    blame.good_fork = self.keep(trial)?;
                }
            }
            Conclusion::NoneSavable { probability } => {
                blame.finding = BlameFinding::NeverSaved;
                blame.probability = Some(probability);
            }
            Conclusion::Unclear => {}
        }
        Ok(blame)
    }

    /// Without its program, a run that crashed in its own code would end well whatever the model said.
    fn check_failure_can_show(&self) -> Result<()> {
        let run = &self.recording.run.summary;
        let has_crashed = run
            .findings
            .iter()
            .any(|finding| finding.exception.is_some());
        if has_crashed && run.replay.needs_program && self.launch.is_none() {
            return Err(Error::invalid(
                "this run crashed in its program, so forks without the program cannot show whether that is gone",
                "add it: --sealed -- python agent.py",
            ));
        }
        Ok(())
    }

    /// The control of the experiment, which calls no model: with every answer as recorded, the run must
    /// go wrong. Otherwise all forks would end well, and the last step would get the blame.
    fn check_failure_recurs(&self) -> Result<()> {
        let settings = &self.workspace.config.analysis;
        let earlier = &self.plan.earlier_runs;
        let is_well = if self.launch.is_some() {
            let plan = Plan {
                ending: EndingRule::Any,
                ..self.plan.clone()
            };
            let trial = replay::replay(&self.recording, &plan, self.runner())?;
            match Sample::of(&trial, &self.recording, earlier, &self.expect, settings).0 {
                Sample::Diverged { step, field } => return Err(diverged(step, &field)),
                sample => matches!(sample, Sample::Well),
            }
        } else {
            is_well_as_recorded(&self.recording, earlier, &self.expect, settings)
        };

        if is_well {
            return Err(Error::conflict(
                "with its recorded answers this run ends well, so no step is to blame",
                "use the code that made the run, and an --expect that the run does not meet",
            ));
        }
        Ok(())
    }

    /// A fork, and whether it ended well. `None` at the cost limit.
    fn fork_once(&self, fork: &Fork, spending: &mut Spending) -> Result<Option<(Trial, bool)>> {
        let mut last_failure = String::new();
        for _ in 0..MAX_FAILURES_IN_A_ROW {
            let expected_usd = self
                .recorded_cost_from(fork.at)
                .unwrap_or_default()
                .max(spending.highest_cost_usd);
            if spending.cost_usd + expected_usd > self.max_cost_usd {
                spending.stopped_at_cost_limit = true;
                return Ok(None);
            }

            let trial = self
                .workspace
                .fork(&self.recording, &self.plan, fork, self.runner())?;
            let settings = &self.workspace.config.analysis;
            let (sample, cost_usd) = Sample::of(
                &trial,
                &self.recording,
                &self.plan.earlier_runs,
                &self.expect,
                settings,
            );
            spending.unpriced_forks += usize::from(cost_usd.is_none());
            let cost_usd = cost_usd.unwrap_or(expected_usd);
            spending.cost_usd += cost_usd;
            spending.highest_cost_usd = spending.highest_cost_usd.max(cost_usd);

            let unmet = match sample {
                Sample::Well => None,
                Sample::Badly(unmet) => Some(unmet),
                Sample::Diverged { step, field } => return Err(diverged(step, &field)),
                Sample::ModelFailed(cause) => {
                    spending.model_failures += 1;
                    last_failure = cause;
                    continue;
                }
            };
            spending.forks += 1;
            spending.notes.extend(trial.report.notes.iter().cloned());
            (self.on_fork)(fork.at, unmet.as_deref());
            return Ok(Some((trial, unmet.is_none())));
        }

        Err(Error::new(
            ErrorKind::Unavailable,
            format!(
                "the live model failed {MAX_FAILURES_IN_A_ROW} forks in a row: {}",
                text::excerpt(&last_failure, 300)
            ),
            "check the provider's key and address in the environment, then try again",
        ))
    }

    fn runner(&self) -> Runner<'_> {
        match &self.launch {
            Some(launch) => Runner::Program(Program::Launched(launch.clone())),
            None => Runner::Harness(self.agent_file),
        }
    }

    fn keep(&self, trial: Trial) -> Result<Option<TraceId>> {
        let Some(place) = self.keep_in else {
            return Ok(None);
        };
        let id = trial.report.run;
        self.workspace.keep(trial, place)?;
        Ok(Some(id))
    }
}

fn diverged(step: usize, field: &str) -> Error {
    Error::conflict(
        format!("the program leaves the recording at step {step}: {field}"),
        "`backtrail replay` shows the difference; use the code that made the run, or add --volatile",
    )
}
