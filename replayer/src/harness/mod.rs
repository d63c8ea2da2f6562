//! Replays and forks that the harness drives, which need no program.

mod forking;
mod live;
mod redefine;
mod request_check;
mod script;
mod strict;
pub(crate) mod takeover;

use backtrail_analysis::Recording;
use backtrail_domain::{Step, Trace};
use backtrail_harness_lite::rerun::Rerun;
use backtrail_harness_lite::{Agent, Definition, ModelFailure};
use backtrail_providers::Request;

use self::forking::Forking;
pub use self::live::Live;
use self::script::Script;
use self::strict::Strict;
use crate::edits::Edits;
use crate::error::ReplayError;
use crate::plan::Plan;
use crate::report::{Report, Trial};
use crate::spans;

/// False for another framework's run, and for a fork of one that the harness took over.
pub(crate) fn made_every_step(recording: &Recording) -> bool {
    !recording.run.summary.replay.needs_program && inherited_steps(recording).is_empty()
}

/// The steps that a takeover copied from the run that it forked. The harness did not make them.
fn inherited_steps(recording: &Recording) -> Vec<&Step> {
    let is_copy = |step: &&Step| {
        let span = step.spans.first().and_then(|id| recording.span(*id));
        span.is_some_and(|span| span.origin.scope.name == spans::SCOPE)
    };
    recording.run.steps.iter().filter(is_copy).collect()
}

/// Replays a harness run, under `from_file` in place of the recorded definition if one is given.
pub(crate) fn replay(
    recording: &Recording,
    plan: &Plan,
    from_file: Option<&Definition>,
) -> Result<Trial, ReplayError> {
    let script = Script::read(recording)?;
    let mut report = Report::of_replay(recording);
    let mut definitions = script.definitions.clone();
    if let Some(from_file) = from_file {
        for definition in &mut definitions {
            *definition = redefine::in_place_of(definition, from_file, &script.definitions[0]);
        }
        report.note(
            "the file's commands, hooks and approvals were not tried: \
             their outcomes came from the recording",
        );
    }

    let inherited = inherited_steps(recording);
    if let Some(last) = inherited.last() {
        report.matched_model_calls += inherited
            .iter()
            .filter(|step| step.model().is_some())
            .count();
        report.note(format!(
            "steps 1 to {} came from the run that this one forked, and are carried over as they are",
            last.number
        ));
    }

    let started_ns = spans::now_ns();
    let no_model = |_: &Request| Err(ModelFailure::new(Some(400), "a replay calls no model"));
    let mut trace = Trace::new(report.run);
    let link = report.link();
    let strict = Strict::new(recording, &script, plan, &definitions, report);
    let rerun = Rerun {
        run: trace.id,
        link,
        opening: script.opening.clone(),
        definitions,
        agent: &Agent::new("", "", "", no_model),
        interceptor: &strict,
    };
    let (ending, spans) = rerun.drive()?;
    trace.spans = spans;
    if !inherited.is_empty() {
        takeover::add_inherited_steps(&mut trace, recording, None, &inherited, started_ns);
    }
    Ok(Trial::new(strict.finish(&ending), trace))
}

/// Forks a harness run. From the checkpoint on, `from_file` replaces the recorded definition.
pub(crate) fn fork(
    recording: &Recording,
    edits: &Edits,
    from_file: Option<&Definition>,
    live: &Live,
) -> Result<Trial, ReplayError> {
    let script = Script::read(recording)?;
    let recorded = script.last_definition();
    let mut edited = from_file.unwrap_or(recorded).clone().under(recorded.rules);
    match sub_agent_at(recording, edits.fork.at) {
        Some(name) => redefine::apply_edits_to_sub_agent(&mut edited, name, edits),
        None => redefine::apply_edits(&mut edited, edits),
    }
    let agent = live.agent(edited.provider)?;
    let mut definitions = script.definitions.clone();
    definitions.push(edited);

    let report = Report::of_fork(recording, edits.fork.at);
    let mut trace = Trace::new(report.run);
    let link = report.link();
    let forking = Forking::from_start(recording, edits, live, report, &script);
    let rerun = Rerun {
        run: trace.id,
        link,
        opening: script.opening.clone(),
        definitions,
        agent: &agent,
        interceptor: &forking,
    };
    let (_, spans) = rerun.drive()?;
    trace.spans = spans;
    Ok(Trial::new(forking.into_report(), trace))
}

/// The name of the sub-agent that took this step, if one did.
fn sub_agent_at(recording: &Recording, number: usize) -> Option<&str> {
    let step = recording.run.step(number)?;
    step.inside.and(step.agent.as_deref())
}
