//! `test`, with `--accept` and `--record`.

use std::num::NonZero;
use std::thread;
use std::time::Instant;

use backtrail_domain::text;
use backtrail_service::Workspace;
use backtrail_service::suite::{self, Renewal, Renewed, Selection, TestResult};

use super::failure;
use super::options::Test;
use crate::error::{Exit, Result};
use crate::output::{say, tell};
use crate::place::Place;

enum Status {
    Passed,
    /// It has a new recording.
    Renewed(Renewal),
    Failed(String),
    /// It could not be run.
    Broken(backtrail_service::Error),
}

impl Status {
    fn label(&self) -> &'static str {
        match self {
            Self::Passed => "ok",
            Self::Renewed(Renewal::Accept) => "accepted",
            Self::Renewed(Renewal::Record) => "recorded",
            Self::Failed(_) => "FAILED",
            Self::Broken(_) => "ERROR",
        }
    }

    fn failure(&self) -> Option<String> {
        match self {
            Self::Passed | Self::Renewed(_) => None,
            Self::Failed(report) => Some(report.clone()),
            Self::Broken(error) => Some(error.to_string()),
        }
    }
}

pub(super) fn run_all(place: &Place, options: &Test) -> Result<Exit> {
    let selection = Selection {
        names: &options.only,
        is_exact: options.exact,
    };
    let mut tests = suite::load(&options.folder, &selection)?;
    if options.list {
        tests.iter().try_for_each(|test| say(test.title()))?;
        return Ok(Exit::Done);
    }
    if options.program.weak_seal {
        tests.iter_mut().for_each(suite::Test::weaken_seal);
    }
    // Only writing a recording needs the configuration, for its redaction.
    let renewal = match (options.accept, options.record) {
        (true, _) => Some((Renewal::Accept, place.workspace()?)),
        (_, true) => Some((Renewal::Record, place.workspace()?)),
        _ => None,
    };

    let mut results = Vec::new();
    let mut is_any_broken = false;
    let run_one = |test: &suite::Test| {
        let started_at = Instant::now();
        let mut remarks = Vec::new();
        let status =
            run(test, options, renewal.as_ref(), &mut remarks).unwrap_or_else(Status::Broken);
        (status, remarks, started_at.elapsed())
    };
    let cores = thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
    suite::for_each_test(
        &tests,
        options.jobs.unwrap_or(cores),
        run_one,
        |test, (status, remarks, duration)| -> Result<()> {
            say(format!("{:<8} {}", status.label(), test.title()))?;
            for detail in remarks.iter().chain(&status.failure()) {
                tell(format!("  {}", detail.replace('\n', "\n  ")));
            }
            is_any_broken |= matches!(status, Status::Broken(_));
            results.push(TestResult {
                title: test.title(),
                duration,
                failure: status.failure(),
            });
            Ok(())
        },
    )?;

    if let Some(path) = &options.junit {
        suite::write_junit(&results, path)?;
    }
    let failed = results
        .iter()
        .filter(|result| result.failure.is_some())
        .count();
    say(format!(
        "{} passed, {failed} failed",
        results.len() - failed
    ))?;
    Ok(match failed {
        0 => Exit::Done,
        _ if is_any_broken => Exit::CouldNot,
        _ => Exit::Failed,
    })
}

/// `remarks` takes what the user should know, however the test ends.
fn run(
    test: &suite::Test,
    options: &Test,
    renewal: Option<&(Renewal, Workspace)>,
    remarks: &mut Vec<String>,
) -> backtrail_service::Result<Status> {
    let tried = test.run()?;
    if tried.has_passed() {
        let notes = tried.trial.report.notes.iter();
        remarks.extend(notes.map(|note| format!("note: {note}")));
        return Ok(Status::Passed);
    }
    let can_renew = |how: Renewal| {
        tried.has_diverged() || how == Renewal::Record && test.unanswered_step(&tried).is_some()
    };
    let Some((how, workspace)) = renewal.filter(|(how, _)| can_renew(*how)) else {
        let hint = failure::next_step(&options.folder, test, &tried);
        return Ok(Status::Failed(format!(
            "{}\nhint: {hint}",
            failure::describe(&tried)
        )));
    };

    // The user is shown what they are accepting.
    remarks.push(failure::describe(&tried));
    let renewed = test.renew(&tried, *how, workspace)?;
    if *how == Renewal::Record {
        let calls = text::count(renewed.live_model_calls, "live model call");
        remarks.push(format!("{calls}; cost {}", text::money(renewed.cost_usd)));
    }
    if renewed.tried.has_passed() {
        return Ok(Status::Renewed(*how));
    }
    Ok(Status::Failed(why_not_kept(&renewed, *how)))
}

fn why_not_kept(renewed: &Renewed, how: Renewal) -> String {
    let failure = failure::describe(&renewed.tried);
    if renewed.was_replayed {
        return format!(
            "the old recording was kept, since the new one does not replay: {failure}\n\
             hint: if the program makes this up anew each time, name it under `volatile`"
        );
    }
    let hint = match how {
        Renewal::Accept => "the recorded answers will not do; --record asks the model",
        Renewal::Record => "mend the agent, or the test's `expect`, and record again",
    };
    format!("the old recording was kept, since the new run fails: {failure}\nhint: {hint}")
}
