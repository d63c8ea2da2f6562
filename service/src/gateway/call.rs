//! A call that has been let through, from then until its answer has ended.

use std::sync::Arc;

use backtrail_domain::{Json, ModelCall, ModelError, Part, Reply, Usage, text};
use backtrail_gateway::Observer;
use backtrail_gateway::http::{HeaderMap, StatusCode, header};
use backtrail_providers::{ApiError, Endpoint, Operation, WireError};

use super::chains::{Chains, Link, Position};
use super::config::Caps;
use super::recorder::Recorder;
use super::spans::{Asked, EndedCall};
use crate::clock::now_ns;
use crate::shared_settings::CurrentSettings;

/// A longer answer is passed on, and not kept.
const MAX_ANSWER_BYTES: usize = 64 << 20;
const MAX_ERROR_CHARS: usize = 8000;
/// For an answer that has no token counts, as a Chat Completions stream has unless they are asked for.
const BYTES_PER_TOKEN: usize = 4;

/// What all calls share.
pub(super) struct Books {
    pub(super) chains: Chains,
    pub(super) recorder: Recorder,
    pub(super) settings: CurrentSettings,
}

/// Its place in a chain, for a call that generates.
pub(super) struct Turn {
    pub(super) position: Position,
    pub(super) link: Link,
    pub(super) caps: Caps,
}

pub(super) struct OpenCall {
    books: Arc<Books>,
    endpoint: Endpoint,
    /// Taken when the call ends.
    asked: Option<Asked>,
    turn: Option<Turn>,
    /// The caller's keys, which a provider may quote in an error.
    keys: Vec<String>,
    status: Option<StatusCode>,
    announced_bytes: Option<usize>,
    body: Vec<u8>,
    broken: Option<ApiError>,
}

impl OpenCall {
    pub(super) fn new(
        books: Arc<Books>,
        endpoint: Endpoint,
        asked: Asked,
        turn: Option<Turn>,
        keys: Vec<String>,
    ) -> Self {
        Self {
            books,
            endpoint,
            asked: Some(asked),
            turn,
            keys,
            status: None,
            announced_bytes: None,
            body: Vec::new(),
            broken: None,
        }
    }

    fn end(&mut self) {
        let Some(mut asked) = self.asked.take() else {
            return;
        };
        let response = self.response();
        let reply = match &response {
            Ok(response) => self.reply_in(response, &asked),
            Err(error) => Err(error.clone()),
        };
        if let Some(turn) = self.turn.take() {
            self.settle(turn, &asked, reply.as_ref().ok());
        }

        asked.size_bytes += self.body.len();
        self.books.recorder.record(EndedCall {
            asked,
            reply,
            response: response.ok(),
            end_ns: now_ns(),
        });
    }

    /// Some servers send an error with the status 200, in a body that is no answer.
    fn reply_in(&self, response: &Json, asked: &Asked) -> Result<Reply, ModelError> {
        let reply = self
            .endpoint
            .format
            .decode_reply(response)
            .unwrap_or_default();
        if asked.request.operation != Operation::Generate || reply != Reply::default() {
            return Ok(reply);
        }
        Err(self.failure(
            None,
            format!("the provider's response holds no answer: {response}"),
        ))
    }

    fn failure(&self, status: Option<u16>, mut message: String) -> ModelError {
        for key in &self.keys {
            message = message.replace(key, "[the caller's key]");
        }
        let message = text::clip(&message, MAX_ERROR_CHARS).into_owned();
        ModelError { status, message }
    }

    /// A failure is worded as an SDK would word it, which is how a replay reads it.
    fn response(&self) -> Result<Json, ModelError> {
        let failure = |status, message| Err(self.failure(status, message));

        let Some(status) = self.status else {
            return match &self.broken {
                Some(error) => failure(
                    Some(error.status),
                    format!("HTTP {}: {}", error.status, error.message),
                ),
                None => failure(
                    None,
                    "the client timed out or was stopped before the answer came".to_owned(),
                ),
            };
        };
        if !status.is_success() {
            let body = String::from_utf8_lossy(&self.body);
            return failure(
                Some(status.as_u16()),
                format!("HTTP {}: {}", status.as_u16(), body.trim()),
            );
        }
        if self.body.len() > MAX_ANSWER_BYTES {
            return failure(
                None,
                "the answer was passed on, but is too large to keep".to_owned(),
            );
        }
        // An SDK may hang up as soon as it has the last event, so only the content can tell.
        match self.endpoint.read_response(&self.body) {
            Ok(response) => Ok(response),
            Err(error @ WireError::Provider(_)) => failure(None, error.to_string()),
            Err(_) if self.broken.is_some() => failure(
                None,
                "premature close of the answer, by the provider".to_owned(),
            ),
            Err(WireError::CutShort) => failure(None, "premature close of the answer".to_owned()),
            Err(error) => failure(
                None,
                format!("the answer was passed on, but could not be read: {error}"),
            ),
        }
    }

    fn settle(&self, turn: Turn, asked: &Asked, reply: Option<&Reply>) {
        let Turn {
            position,
            mut link,
            caps,
        } = turn;
        // A provider that began to answer is paid, and so is one on which the client hung up.
        let was_paid = match self.status {
            Some(status) => status.is_success(),
            None => self.broken.is_none(),
        };
        let budget = &link.chain.run.budget;
        if !was_paid {
            budget.lock().give_back_turn();
        } else if caps.max_cost_usd.is_some() {
            if let Some(cost_usd) = self.cost_usd(asked, reply) {
                budget.lock().charge(cost_usd);
            } else if budget.lock().note_unpriced_call() {
                let model = text::excerpt(&asked.request.model, 80);
                tracing::warn!(
                    ?model,
                    "max_cost_usd cannot count this model; give it a price under [prices]"
                );
            }
        }

        if let Some(reply) = reply
            && caps.stop_stalls == Some(true)
        {
            link.requests = Part::requests_in(&reply.parts).cloned().collect();
        }
        self.books.chains.end_call(&position, &link, reply);
    }

    fn cost_usd(&self, asked: &Asked, reply: Option<&Reply>) -> Option<f64> {
        let estimate = || {
            let answer = reply.and_then(|reply| serde_json::to_string(&reply.parts).ok());
            Usage {
                input: (asked.size_bytes / BYTES_PER_TOKEN) as u64,
                output: (answer.unwrap_or_default().len() / BYTES_PER_TOKEN) as u64,
                ..Usage::default()
            }
        };
        let mut call = ModelCall::default();
        call.request_model = Some(asked.request.model.clone());
        call.response_model = reply.and_then(|reply| reply.model.clone());
        call.usage = Some(reply.and_then(|reply| reply.usage).unwrap_or_else(estimate));

        self.books.settings.get().cost_of(&call, asked.start_ns)
    }
}

impl Observer for OpenCall {
    fn see_head(&mut self, status: StatusCode, headers: &HeaderMap) {
        self.status = Some(status);
        let length = headers.get(header::CONTENT_LENGTH);
        self.announced_bytes = length.and_then(|value| value.to_str().ok()?.parse().ok());
    }

    fn see_piece(&mut self, piece: &[u8]) {
        if self.body.len() <= MAX_ANSWER_BYTES {
            self.body.extend_from_slice(piece);
        }
        // The client's next call must find this one's cost counted.
        if self.announced_bytes == Some(self.body.len()) {
            self.end();
        }
    }

    fn see_break(&mut self, error: &ApiError) {
        self.broken = Some(error.clone());
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.end();
    }
}
