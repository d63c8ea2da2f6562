//! Steps and checkpoints as text.

use backtrail_analysis::Recording;
use backtrail_domain::{Call, Json, Part, Step, json, text};

use super::layout::table;
use crate::error::Result;
use crate::replay::{Checkpoint, no_such_step};

/// A row for each step.
pub fn step_table(steps: &[Step]) -> String {
    table(steps.iter().map(step_row).collect())
}

fn step_row(step: &Step) -> Vec<String> {
    let nesting = if step.inside.is_some() { "↳ " } else { "" };
    vec![
        step.number.to_string(),
        step.kind().to_owned(),
        format!("{nesting}{}", text::excerpt(step.name(), 40)),
        step.took().unwrap_or_default(),
        gist(step),
    ]
}

/// What a step did, on one line: what it said, and what that led to.
fn gist(step: &Step) -> String {
    let said = match &step.call {
        Call::Tool(call) => call.arguments.as_ref().map(plain),
        Call::Model(call) => call.text(),
    };
    let Some(consequence) = consequence(step) else {
        return text::excerpt(&said.unwrap_or_default(), 110);
    };

    let consequence = text::excerpt(&consequence, 64);
    match said {
        Some(said) => format!("{} → {consequence}", text::excerpt(&said, 50)),
        None => format!("→ {consequence}"),
    }
}

/// The step's error, a tool's result, or the tools that a model asked for.
fn consequence(step: &Step) -> Option<String> {
    if let Some(error) = step.error() {
        return Some(format!("FAILED {error}"));
    }
    match &step.call {
        Call::Tool(call) => call.result.as_ref().map(plain),
        Call::Model(call) => {
            let tools: Vec<_> = call.requests().map(|tool| tool.name.as_str()).collect();
            if tools.is_empty() {
                return None;
            }
            Some(tools.join(", "))
        }
    }
}

/// One step whole, then what the model saw there.
pub fn step_with_checkpoint(recording: &Recording, number: usize) -> Result<String> {
    let missing = || no_such_step(recording, number);
    let step = recording.run.step(number).ok_or_else(missing)?;
    let before = Checkpoint::before(recording, number).ok_or_else(missing)?;
    Ok(format!(
        "Step {number}: {} {}\n{}\n\nWhat the model saw:\n{}",
        step.kind(),
        step.name(),
        step_in_full(step),
        checkpoint(&before)
    ))
}

/// A step's own content, whole.
pub fn step_in_full(step: &Step) -> String {
    let mut blocks = Vec::new();
    match &step.call {
        Call::Tool(call) => {
            if let Some(arguments) = &call.arguments {
                blocks.push(format!("[arguments]\n{}", json::pretty(arguments)));
            }
            if let Some(result) = &call.result {
                blocks.push(format!("[result]\n{}", json::pretty(result)));
            }
        }
        Call::Model(call) => {
            if let Some(parts) = &call.output {
                blocks.push(format!("[answer]\n{}", content(parts)));
            }
        }
    }
    if let Some(error) = step.error() {
        blocks.push(format!("[failed]\n{error}"));
    }
    blocks.join("\n")
}

/// The prompt at a checkpoint, with its messages numbered as a fork's edits name them.
pub fn checkpoint(checkpoint: &Checkpoint) -> String {
    let prompt = &checkpoint.prompt;
    let (instructions, conversation) = prompt.split_instructions();

    let mut blocks = Vec::new();
    for message in instructions {
        blocks.push(format!("[instructions]\n{}", content(&message.parts)));
    }
    if let Some(tools) = &prompt.tools {
        let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
        blocks.push(format!("[tools] {}", names.join(", ")));
    }
    for (number, message) in (1..).zip(conversation) {
        let role = message.role.as_str();
        blocks.push(format!("[{number} {role}]\n{}", content(&message.parts)));
    }

    if prompt.messages.is_none() {
        blocks.push("(the messages were not recorded)".to_owned());
    }
    if prompt.truncated {
        blocks.push("(the sender cut the messages short)".to_owned());
    }
    blocks.join("\n")
}

fn content(parts: &[Part]) -> String {
    let lines: Vec<_> = parts.iter().map(part).collect();
    lines.join("\n")
}

fn part(part: &Part) -> String {
    match part {
        Part::Text { content } => content.clone(),
        Part::Reasoning { content, .. } => format!("(reasoning) {content}"),
        Part::ToolRequest(tool) => format!("calls {} {}", tool.name, plain(&tool.arguments)),
        Part::ToolResult(result) => plain(&result.response),
        Part::Blob { mime_type, .. } => format!("({mime_type})"),
        Part::Uri { uri } => format!("({uri})"),
        Part::Other(_) if crate::is_echo(part) => {
            "[state that is sent back to the provider]".to_owned()
        }
        Part::Other(other) => other.to_string(),
    }
}

fn plain(value: &Json) -> String {
    json::plain(value).into_owned()
}
