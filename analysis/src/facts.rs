//! What one span says by itself, in the same terms whichever dialect it was written in.
//!
//! Invariant: facts depend only on the span and its log records, never on other spans. That is why
//! they can be worked out once, when the span arrives.

use std::sync::{Arc, OnceLock};

use backtrail_domain::{
    Json, Message, ModelCall, Outcome, Part, Role, RunLink, ToolCall, ToolResult, Usage, text,
};

/// The length to which a run's task is clipped.
const MAX_TASK_LENGTH: usize = 500;
/// How many messages at the end of an input are searched for tool results.
const RECENT_MESSAGES: usize = 64;
/// How many messages before the model's last turn are searched for tool results with an id.
const MESSAGES_BEFORE_LAST_TURN: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Facts {
    pub(crate) kind: Kind,
    /// The call of a model span, or the totals that an agent span restates.
    pub(crate) model: Option<Arc<ModelCall>>,
    /// The call of a tool span. Its name is empty if no attribute gives one.
    pub(crate) tool: Option<Arc<ToolCall>>,
    /// Why the span failed. Empty if it failed without saying why.
    pub(crate) error: Option<String>,
    /// A graph stopped here to ask a person.
    pub(crate) is_interrupted: bool,
    /// The span checks an agent's input or output, and what runs within it is not the agent's work.
    pub(crate) is_guardrail: bool,
    /// The call of an embeddings span that has token counts.
    pub(crate) embedding: Option<Box<ModelCall>>,
    pub(crate) context: Context,
    /// The span was not sent: it stands for a log record.
    pub(crate) from_log: bool,
    /// The end of this model call's input may flag a tool result as failed, so it is worth parsing.
    pub(crate) may_report_failure: bool,
    /// Parsed on first use. Each input repeats the history, so parsing all of them would take time
    /// quadratic in a run's turns.
    pub(crate) input: OnceLock<InputFacts>,
}

impl Facts {
    pub(crate) fn own(&self) -> Option<&OwnFacts> {
        self.context.own.as_deref()
    }
}

/// The part that a span plays in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Has no GenAI meaning, like an HTTP request or a database query.
    #[default]
    Plain,
    Model,
    Tool,
    Agent,
    /// Groups several agents.
    Workflow,
    /// Has GenAI meaning but is no step: a chain, a retrieval, an embedding, a phase of a call.
    Other,
}

/// What a span says about the run around it.
#[derive(Debug, Default)]
pub(crate) struct Context {
    /// The agent's name.
    pub(crate) agent: Option<Arc<str>>,
    /// The conversation's id.
    pub(crate) conversation: Option<String>,
    pub(crate) max_turns: Option<usize>,
    /// The call was answered from a recording.
    pub(crate) replayed: bool,
    pub(crate) own: Option<Box<OwnFacts>>,
}

/// What only Backtrail itself writes. See [`backtrail_domain::names`].
#[derive(Debug, Default)]
pub(crate) struct OwnFacts {
    /// Which process wrote the span, from 1. A harness run gets a new one each time it resumes.
    pub(crate) segment: Option<u64>,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) stop_reason: Option<String>,
    /// The span holds the agent's definition, so the run can be replayed without its program.
    pub(crate) has_definition: bool,
    /// The model call plans or compacts the history, and so is not a turn.
    pub(crate) is_aside: bool,
    /// How many tries the call took.
    pub(crate) attempts: u64,
    /// The run of which this one is a replay or a fork.
    pub(crate) link: Option<RunLink>,
    /// What came of the replay that this run is.
    pub(crate) verdict: Option<String>,
    /// How many of the run's first model calls were answered from a recording.
    pub(crate) replayed_calls: usize,
    /// The call's id, its new result, and its step in the original run.
    pub(crate) edited_result: Option<(String, Json, usize)>,
    /// Set on a call that the gateway saw: the chain of calls that it continues.
    pub(crate) chain: Option<u64>,
}

/// What the input of a model call or an agent says about the run.
#[derive(Debug, Default)]
pub(crate) struct InputFacts {
    /// The user's latest words.
    pub(crate) task: Option<String>,
    /// The tool results that may answer the previous model call's requests.
    pub(crate) results: Vec<ToolResult>,
}

impl InputFacts {
    pub(crate) fn of(messages: &[Message]) -> Self {
        Self {
            task: latest_task(messages),
            results: latest_tool_results(messages),
        }
    }
}

fn latest_task(messages: &[Message]) -> Option<String> {
    let task = messages
        .iter()
        .rev()
        .filter(|message| message.role == Role::User)
        .find_map(users_words)?;
    Some(text::clip(&task, MAX_TASK_LENGTH).into_owned())
}

/// Claude Code puts reminders of its own into the user's message, each as a part.
fn users_words(message: &Message) -> Option<String> {
    let is_reminder = |part: &&Part| matches!(part, Part::Text { content } if content.starts_with("<system-reminder>"));
    let texts = message
        .parts
        .iter()
        .filter(|part| matches!(part, Part::Text { .. }));
    let own: Vec<Part> = texts.filter(|part| !is_reminder(part)).cloned().collect();
    Part::text_of(&own)
}

fn latest_tool_results(messages: &[Message]) -> Vec<ToolResult> {
    let recent = last_messages(messages, RECENT_MESSAGES);
    let last_turn = recent.iter().rposition(is_model_turn);
    let (until_last_turn, since_last_turn) = recent.split_at(last_turn.map_or(0, |turn| turn + 1));

    // Some senders write each of a turn's calls and its result as a pair of messages, which puts
    // results before the model's last message. Only an id can tie those to a request.
    let paired_results = last_messages(until_last_turn, MESSAGES_BEFORE_LAST_TURN)
        .iter()
        .flat_map(Message::tool_results)
        .filter(|result| result.id.is_some());
    let new_results = since_last_turn.iter().flat_map(Message::tool_results);
    paired_results.chain(new_results).cloned().collect()
}

/// Some senders give tool results the assistant's role, so the role alone does not tell.
fn is_model_turn(message: &Message) -> bool {
    message.role == Role::Assistant && message.tool_results().next().is_none()
}

fn last_messages(messages: &[Message], count: usize) -> &[Message] {
    &messages[messages.len().saturating_sub(count)..]
}

/// Sets `slot` unless a more trusted source already has.
pub(crate) fn fill<T>(slot: &mut Option<T>, value: impl FnOnce() -> Option<T>) {
    if slot.is_none() {
        *slot = value();
    }
}

/// Takes from `other` each token count that `slot` lacks.
pub(crate) fn fill_usage(slot: &mut Option<Usage>, other: Option<Usage>) {
    let Some(other) = other else { return };
    let usage = slot.get_or_insert(other);

    // A source may leave cached tokens out of its input count, but none counts too many.
    usage.input = usage.input.max(other.input);
    fill_count(&mut usage.output, other.output);
    fill_count(&mut usage.cache_read, other.cache_read);
    fill_count(&mut usage.cache_write, other.cache_write);
    fill_count(&mut usage.reasoning, other.reasoning);
}

fn fill_count(count: &mut u64, other: u64) {
    if *count == 0 {
        *count = other;
    }
}
