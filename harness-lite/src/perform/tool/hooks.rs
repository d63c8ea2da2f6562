//! The user's hooks around a tool call.
//!
//! Invariant: a hook that breaks, or whose answer makes no sense, refuses. So a masking hook with a
//! mistake lets nothing through.

use std::time::Duration;

use backtrail_domain::{Json, json};
use serde_json::json;

use super::job::Job;
use crate::action::{Action, Invocation};
use crate::journal::Record;
use crate::machine::{ToolError, ToolOutcome};
use crate::perform::Halt;

const HOOK_TIMEOUT: Duration = Duration::from_secs(60);

enum HookVerdict {
    Pass,
    Rewrite(Json),
    Refuse(String),
}

/// Returns the arguments to call the tool with, or else the outcome of a vetoed call.
pub(super) fn before_tool(job: &Job) -> Result<Json, ToolOutcome> {
    let Some(hook) = &job.agent.before_tool else {
        return Ok(job.arguments.clone());
    };

    let input = json!({"tool": job.tool.own_name, "arguments": job.arguments});
    match ask(job, hook.as_ref(), &input, "arguments") {
        HookVerdict::Pass => Ok(job.arguments.clone()),
        HookVerdict::Rewrite(arguments) => Ok(arguments),
        HookVerdict::Refuse(cause) => {
            let message = format!("A hook did not allow the call: {cause}");
            Err(ToolOutcome::failed(ToolError::Vetoed, message))
        }
    }
}

/// Returns the outcome as the model may see it.
pub(super) fn after_tool(job: &Job, mut outcome: ToolOutcome) -> Result<ToolOutcome, Halt> {
    let Some(hook) = &job.agent.after_tool else {
        return Ok(outcome);
    };

    // Without this record, a crash inside the hook would leave the call in doubt.
    job.driver.record(Record::ToolReturned {
        key: job.call.key.clone(),
        outcome: outcome.clone(),
        witness: None,
    })?;

    let input = json!({
        "tool": job.tool.own_name,
        "arguments": job.arguments,
        "result": outcome.output,
        "error": outcome.error.is_some(),
    });
    match ask(job, hook.as_ref(), &input, "result") {
        HookVerdict::Pass => {}
        HookVerdict::Rewrite(result) => outcome.output = json::plain(&result).into_owned(),
        HookVerdict::Refuse(cause) => {
            let message = format!("The call was made, but a hook withheld its result: {cause}");
            outcome = ToolOutcome::failed(ToolError::Vetoed, message);
        }
    }
    Ok(outcome)
}

/// Runs a hook, which may give a new value for `field` of its input.
fn ask(job: &Job, hook: &dyn Action, input: &Json, field: &str) -> HookVerdict {
    let output = match hook.run(&Invocation::new(job.driver.run, input, HOOK_TIMEOUT)) {
        Ok(output) => output,
        Err(failure) => return HookVerdict::Refuse(job.scrub(failure.message())),
    };
    if matches!(output.trim(), "" | "{}") {
        return HookVerdict::Pass;
    }

    let fields = json::decode(&job.scrub(&output));
    match json::first(&fields, &[field]) {
        Some(value) => HookVerdict::Rewrite(value.clone()),
        None => HookVerdict::Refuse(format!("it must print nothing, or JSON with `{field}`")),
    }
}
