//! The commands that lead from a run to a regression test, for someone who has only a shell.

use backtrail_domain::Summary;

use super::run::{blame_command, how_to_replay, test_command};
use crate::suite::needs_fix;

/// `flags` are those with which a command finds the run, each followed by a space.
pub fn commands(run: &Summary, flags: &str) -> String {
    if !run.replay.possible {
        return format!("A replay is {}", how_to_replay(run));
    }

    let id = run.trace_id.short();
    let promise = if needs_fix(run) {
        "red until this failure is gone"
    } else {
        "green while the agent behaves as it did here"
    };
    let placeholder = if run.replay.needs_program {
        "YOUR_COMMAND starts the agent on this run's task, as in: python agent.py 'the task'. Run these in its folder."
    } else {
        "YOUR_FILE is the agent's file."
    };
    let lines = [
        "Replay it, with no model and no side effect (exit 0 reproduced, 1 diverged):".to_owned(),
        format!("  {}", with_flags(&how_to_replay(run), flags)),
        format!("Make a test of it, which is {promise}:"),
        format!("  {}", with_flags(&test_command(run, &id), flags)),
        "Run the tests (exit 0 green, 1 red). Add --record if a fix changes what the model is asked:".to_owned(),
        "  backtrail test tests/agent".to_owned(),
        "Find the step to blame. This calls the live model, and costs money:".to_owned(),
        format!("  {}", with_flags(&blame_command(run, &id), flags)),
        placeholder.to_owned(),
        format!("The task was: {}", run.task.as_deref().unwrap_or("(not recorded)")),
    ];
    lines.join("\n")
}

pub(super) fn with_flags(command: &str, flags: &str) -> String {
    command.replacen("backtrail ", &format!("backtrail {flags}"), 1)
}

/// A word as a shell would need it typed.
pub fn quoted(word: &str) -> String {
    match shlex::try_quote(word) {
        Ok(quoted) => quoted.into_owned(),
        Err(_) => format!("{word:?}"),
    }
}
