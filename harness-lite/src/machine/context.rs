//! The conversation, kept within a budget: first old tool results are cleared, and if that is not
//! enough the history is replaced by a summary.
//!
//! Invariant: a person's denial survives both, so the model never forgets what it must not do.

use backtrail_domain::{Message, Part, Role, ToolResult, ToolSpec, json};
use backtrail_providers::is_echo;

use super::budget::{head_and_tail, page_bytes, request_bytes, size_of_messages};
use super::thinking::{self, Preamble};
use crate::definition::{ContextPolicy, Definition};

/// Starts the one line that tells the model of a denial.
///
/// Denials are recognised by this text, and not by a type, because they also have to be found in
/// an earlier summary and in the history that a run begins with.
pub(crate) const DENIED: &str = "Denied by a person:";

const CLEARED: &str = "[This old result was cleared to save space.]";
const CLEARED_IMAGE: &str = "[This old image was cleared to save space.]";
const SUMMARY_HEADING: &str = "Summary of the work so far:";
const SUMMARISE: &str = "Summarise this agent's work so far, for the agent to go on from: \
    what was done, what was learnt, which effects took place, and what remains. \
    Keep exact ids and figures.";

pub(super) struct Context {
    messages: Vec<Message>,
    /// The user's request, which a summary never replaces.
    task: Option<Message>,
    /// Nothing was added since the last summary, so another would gain nothing.
    just_compacted: bool,
    /// What the messages were last sent after. `None` before that, and once any of them has changed.
    sent_after: Option<Preamble>,
}

impl Context {
    pub(super) fn new(messages: Vec<Message>) -> Self {
        let task = messages.iter().rfind(|message| message.role == Role::User);
        Self {
            task: task.cloned(),
            messages,
            just_compacted: false,
            sent_after: None,
        }
    }

    pub(super) fn push(&mut self, message: Message) {
        // Providers refuse an empty message.
        if !message.parts.is_empty() {
            self.messages.push(message);
        }
        self.just_compacted = false;
    }

    /// Removes the signed thinking so far, unless the next prompt only adds to the last one.
    pub(super) fn remove_stale_thinking(&mut self, definition: &Definition, tools: &[ToolSpec]) {
        let preamble = Some(Preamble::new(definition, tools));
        if self.sent_after != preamble {
            thinking::remove_signed(&mut self.messages);
            self.sent_after = preamble;
        }
    }

    /// The instructions, and then the conversation with a fork's edits applied.
    pub(super) fn messages_to_send(&self, definition: &Definition) -> Vec<Message> {
        let mut messages = Vec::new();
        if !definition.instructions.is_empty() {
            messages.push(Message::from_text(Role::System, &definition.instructions));
        }
        for message in &self.messages {
            messages.push(rewritten(message, &definition.rewrites));
        }
        messages
    }

    /// Whether the conversation has to shrink to fit into `room` bytes.
    pub(super) fn overflows(&self, room: usize) -> bool {
        !self.just_compacted && size_of_messages(&self.messages) > room
    }

    /// Replaces all but the latest tool results with a note, and returns how many it replaced.
    pub(super) fn clear_old_results(&mut self, policy: ContextPolicy) -> usize {
        let results_to_keep = policy.keep_results.max(1);
        let mut newer_results = 0;
        let mut cleared = 0;

        for message in self.messages.iter_mut().rev() {
            if message.role != Role::Tool {
                continue;
            }
            if newer_results >= results_to_keep {
                cleared += clear_results_in(message);
            }
            newer_results += message.tool_results().count();
        }
        if cleared > 0 {
            self.sent_after = None;
        }
        cleared
    }

    /// Whether, after clearing, there is still too little room, and a history to summarise.
    ///
    /// Merely fitting is not enough: the next turn would be over budget again.
    pub(super) fn needs_summary(&self, room: usize) -> bool {
        let has_history = self.start_of_latest_turn() > 1;
        has_history && size_of_messages(&self.messages) > three_quarters_of(room)
    }

    /// The messages that ask the model to summarise everything before the latest turn.
    pub(super) fn summary_request(&self, policy: ContextPolicy) -> Vec<Message> {
        let history = transcript(&self.messages[..self.start_of_latest_turn()]);
        let max_bytes = three_quarters_of(request_bytes(policy));
        vec![
            Message::from_text(Role::System, SUMMARISE),
            Message::from_text(Role::User, head_and_tail(&history, max_bytes)),
        ]
    }

    /// Replaces everything but the task and the latest turn with the summary.
    pub(super) fn compact(&mut self, summary: &str, policy: ContextPolicy) {
        let latest_turn = self.messages.split_off(self.start_of_latest_turn());

        let summary = head_and_tail(summary, page_bytes(policy));
        let mut text = format!("{SUMMARY_HEADING}\n{summary}");
        for denial in self.messages.iter().flat_map(denials_in) {
            if !text.lines().any(|line| line == denial) {
                text.push('\n');
                text.push_str(&denial);
            }
        }

        self.messages.clear();
        if let Some(task) = &self.task
            && !latest_turn.contains(task)
        {
            self.messages.push(task.clone());
        }
        self.messages.push(Message::from_text(Role::User, text));
        self.messages.extend(latest_turn);
        self.just_compacted = true;
        self.sent_after = None;
    }

    fn start_of_latest_turn(&self) -> usize {
        self.messages
            .iter()
            .rposition(|message| message.role == Role::Assistant)
            .unwrap_or(0)
    }
}

fn three_quarters_of(bytes: usize) -> usize {
    bytes / 4 * 3
}

/// The message with the text that the last matching edit gives it.
fn rewritten(message: &Message, rewrites: &[(String, String)]) -> Message {
    let edit = rewrites
        .iter()
        .rfind(|(old_text, _)| message.text().as_ref() == Some(old_text));
    let Some((_, new_text)) = edit else {
        return message.clone();
    };

    let mut parts = vec![Part::text(new_text)];
    for part in message.parts.iter() {
        // An echo would bring the old text back.
        if !matches!(part, Part::Text { .. }) && !is_echo(part) {
            parts.push(part.clone());
        }
    }
    Message::new(message.role, parts)
}

/// Returns how many results and images it cleared.
fn clear_results_in(message: &mut Message) -> usize {
    // An untouched message goes on sharing its parts with earlier requests.
    if !message.tool_results().any(is_worth_clearing) && !message.parts.iter().any(is_image) {
        return 0;
    }

    let mut parts = message.parts.to_vec();
    let mut cleared = 0;
    for part in &mut parts {
        if is_image(part) {
            *part = Part::text(CLEARED_IMAGE);
            cleared += 1;
        } else if let Part::ToolResult(result) = part
            && is_worth_clearing(result)
        {
            result.response = CLEARED.into();
            cleared += 1;
        }
    }
    message.parts = parts.into();
    cleared
}

fn is_image(part: &Part) -> bool {
    matches!(part, Part::Blob { .. })
}

fn is_worth_clearing(result: &ToolResult) -> bool {
    let text = json::plain(&result.response);
    text.len() > 2 * CLEARED.len() && !text.starts_with(DENIED)
}

/// The lines of a message's text and tool results that tell of a denial.
fn denials_in(message: &Message) -> Vec<String> {
    let mut texts = Vec::from_iter(message.text());
    for result in message.tool_results() {
        texts.push(json::plain(&result.response).into_owned());
    }

    texts
        .iter()
        .flat_map(|text| text.lines())
        .filter(|line| line.starts_with(DENIED))
        .map(str::to_owned)
        .collect()
}

/// The messages as plain text, for the model to summarise.
fn transcript(messages: &[Message]) -> String {
    let mut lines = Vec::new();
    for message in messages {
        for part in message.parts.iter() {
            lines.extend(transcript_line(message.role, part));
        }
    }
    lines.join("\n")
}

fn transcript_line(role: Role, part: &Part) -> Option<String> {
    match part {
        Part::Text { content } => Some(format!("{}: {content}", role.as_str())),
        Part::ToolRequest(request) => {
            let arguments = json::plain(&request.arguments);
            Some(format!("call: {} {arguments}", request.name))
        }
        Part::ToolResult(result) => Some(format!("result: {}", json::plain(&result.response))),
        _ => None,
    }
}
