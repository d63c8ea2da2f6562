//! A harness run as its trace tells it: enough to drive the loop again.
//!
//! The loop names each effect by a key, such as `3` or `3.1`. Its first number is the *root*: the
//! top-level effect that it belongs to.

use std::collections::{BTreeMap, HashMap};

use backtrail_analysis::Recording;
use backtrail_domain::{Json, Message, ModelError, Reply, Span, Step, Value, json, names};
use backtrail_harness_lite::Definition;
use backtrail_harness_lite::rerun::{Opening, ToolError, ToolOutcome, root_of};
use serde::de::DeserializeOwned;

use crate::error::ReplayError;

pub(super) struct Script<'a> {
    pub(super) opening: Opening,
    /// At least one. A run gets another when it is resumed with a changed agent or cap.
    pub(super) definitions: Vec<Definition>,
    /// By key.
    pub(super) effects: HashMap<String, RecordedEffect<'a>>,
    /// The number of the definition under which each root began, from 1.
    pub(super) defined_by: HashMap<String, u32>,
    /// Whether the conversation differs from the real one, because a secret was taken out of it.
    pub(super) is_redacted: bool,
}

#[derive(Clone, Copy)]
pub(super) struct RecordedEffect<'a> {
    pub(super) span: &'a Span,
    /// A verification is no step.
    pub(super) step: Option<&'a Step>,
}

impl<'a> Script<'a> {
    pub(super) fn read(recording: &'a Recording) -> Result<Self, ReplayError> {
        let steps = recording.run.steps.iter();
        let step_of_span: HashMap<_, _> = steps
            .filter_map(|step| Some((*step.spans.first()?, step)))
            .collect();

        let mut definitions = BTreeMap::new();
        let mut effects = HashMap::new();
        let mut defined_by = HashMap::new();
        for span in recording.spans() {
            let Some(&Value::Int(number)) = span.attributes.get(names::DEFINED_BY) else {
                continue;
            };
            if let Some(key) = span.attributes.text(names::KEY) {
                defined_by.insert(root_of(&key).to_owned(), number as u32);
                let step = step_of_span.get(&span.id).copied();
                effects.insert(key.into_owned(), RecordedEffect { span, step });
            } else if let Some(definition) = parse_attribute(span, names::DEFINITION) {
                definitions.insert(number, definition);
            }
        }

        let has_gaps = !definitions.keys().copied().eq(1..=definitions.len() as i64);
        if definitions.is_empty() || has_gaps {
            return Err(lacks("the agent's definition"));
        }
        let opening = recording
            .spans()
            .iter()
            .find_map(|span| parse_attribute(span, names::OPENING))
            .ok_or_else(|| lacks("the task"))?;
        Ok(Self {
            opening,
            definitions: definitions.into_values().collect(),
            effects,
            defined_by,
            is_redacted: recording.spans().iter().any(has_redacted_content),
        })
    }

    pub(super) fn last_definition(&self) -> &Definition {
        &self.definitions[self.definitions.len() - 1]
    }

    pub(super) fn last_root(&self) -> usize {
        let roots = self.effects.keys().map(|key| root_number(key));
        roots.max().unwrap_or(0)
    }

    /// The root that holds a step. Past the end, the one after the last.
    pub(super) fn root_at(&self, number: usize) -> usize {
        self.effects
            .iter()
            .filter(|(_, effect)| effect.step.is_some_and(|step| step.number >= number))
            .map(|(key, _)| root_number(key))
            .min()
            .unwrap_or_else(|| self.last_root() + 1)
    }
}

pub(super) fn root_number(key: &str) -> usize {
    root_of(key).parse().unwrap_or(0)
}

/// A request only repeats these, so it need not be searched.
fn has_redacted_content(span: &Span) -> bool {
    let sources = [
        names::DEFINITION,
        names::OPENING,
        names::FEEDBACK,
        "gen_ai.output.messages",
        "gen_ai.tool.call.result",
    ];
    let mut texts = sources.iter().filter_map(|key| span.attributes.text(key));
    texts.any(|text| text.contains("[REDACTED:"))
}

fn lacks(what: &str) -> ReplayError {
    ReplayError::NotReplayable {
        missing: format!("its trace lacks {what}"),
        hint: "send all its spans, uncut: `backtrail resume` sends any that are left".to_owned(),
    }
}

fn parse_attribute<T: DeserializeOwned>(span: &Span, key: &str) -> Option<T> {
    serde_json::from_str(&span.attributes.text(key)?).ok()
}

/// The model's answer exactly as the harness got it, or `None` if the trace cut it short.
pub(super) fn model_answer(span: &Span, step: &Step) -> Option<Result<Reply, ModelError>> {
    let call = step.model()?;
    if span.status.is_error() {
        return Some(Err(ModelError {
            status: call.http_status,
            message: span.status.message.clone(),
        }));
    }
    let messages: Vec<Message> = parse_attribute(span, "gen_ai.output.messages")?;
    Some(Ok(Reply {
        id: call.response_id.clone(),
        model: call.response_model.clone(),
        parts: messages.first()?.parts.to_vec(),
        finish_reason: call.finish_reason.clone(),
        usage: call.usage,
    }))
}

/// What a verifier objected to.
pub(super) fn feedback(span: &Span) -> Option<String> {
    span.attributes.text(names::FEEDBACK).map(Into::into)
}

/// The arguments that the tool really got.
pub(super) fn tool_arguments(step: &Step) -> Json {
    let arguments = step.tool().and_then(|call| call.arguments.clone());
    arguments.unwrap_or_default()
}

/// What came of a tool step of any framework.
pub(super) fn tool_outcome(recording: &Recording, step: &Step) -> ToolOutcome {
    let call = step.tool().cloned().unwrap_or_default();
    let result = call.result.map(|result| json::plain(&result).into_owned());
    let mut outcome = ToolOutcome {
        error: call.error.as_ref().map(|_| ToolError::ToolError),
        output: result.or(call.error).unwrap_or_default(),
        tokens: 0,
    };

    // A span of the harness's own has the exact text, and the kind of error.
    if let Some(span) = step.spans.first().and_then(|id| recording.span(*id))
        && span.attributes.get(names::KEY).is_some()
    {
        if let Some(text) = span.attributes.text("gen_ai.tool.call.result") {
            outcome.output = text.into_owned();
        }
        outcome.error = span.attributes.text("error.type").map(|name| {
            serde_json::from_value(name.as_ref().into()).unwrap_or(ToolError::ToolError)
        });
    }
    outcome
}
