//! Requests that go to the live model: what is changed in them, and what comes back.

use backtrail_domain::{Json, ModelError};
use backtrail_gateway::Answer;
use backtrail_providers::{ApiError, Operation};

use super::state::{Exchange, Session};
use crate::program::request_edits;
use crate::spans::Source;

const CONVERSATION_LEFT_ALONE: &str = "the conversation that the provider keeps was left alone; \
    the live model read only the part of it that this replay went through";

impl Session {
    pub(super) fn prepare_live(&mut self, mut exchange: Exchange) -> Box<Exchange> {
        self.report.live_model_calls += 1;
        if exchange
            .history
            .leave_stored_conversation(&mut exchange.body)
        {
            self.report.note(CONVERSATION_LEFT_ALONE);
        }

        let as_sent = exchange.body.clone();
        if let Some(edits) = &self.edits {
            let Exchange {
                endpoint,
                request,
                body,
                model_edit,
                ..
            } = &mut exchange;
            *model_edit = request_edits::edit_prompt(edits, endpoint.format, request, body);
            if let Some(edit) = &edits.result {
                self.result_was_edited |= request_edits::edit_result(
                    edit,
                    &self.recording,
                    endpoint.format,
                    request,
                    body,
                );
            }
        }
        exchange.was_edited = exchange.body != as_sent || exchange.model_edit.is_some();

        // A signature holds only after the messages that it was made for. Those that the live model
        // has made were made for the edited ones.
        let has_changed = exchange.was_edited || self.edits.is_none();
        let new_run = &self.new_run;
        let is_stale = |signature: &str| has_changed && !new_run.was_signed_live(signature);
        exchange
            .endpoint
            .format
            .remove_unverifiable(&mut exchange.body, &is_stale);

        if let Ok(edited) = exchange.endpoint.decode_request(&exchange.body) {
            exchange.request = edited;
        }
        if let Some(model) = &exchange.model_edit {
            exchange.request.model.clone_from(model);
        }
        // The answer is fetched whole, and streamed from here if the program wants that.
        if let Some(fields) = exchange.body.as_object_mut() {
            fields.retain(|key, _| key != "stream" && key != "stream_options");
        }
        Box::new(exchange)
    }

    pub(in crate::program) fn answer_live(
        &mut self,
        exchange: Exchange,
        response: Result<Json, ApiError>,
    ) -> Answer {
        let reply = match &response {
            Ok(response) => Ok(exchange
                .endpoint
                .format
                .decode_reply(response)
                .unwrap_or_default()),
            Err(error) => {
                let message = format!("HTTP {}: {}", error.status, error.message);
                self.report
                    .note(format!("the live model failed: {message}"));
                let status = Some(error.status);
                Err(ModelError { status, message })
            }
        };
        if exchange.request.operation == Operation::Generate {
            self.report.last_live_failure = reply.as_ref().err().cloned();
            self.report.last_live_finish = response
                .as_ref()
                .ok()
                .and_then(|response| finish_reason(&exchange, response));
            self.close_exchange(&exchange, reply, response.as_ref().ok(), Source::LiveModel);
        }

        let request = exchange.request;
        response.map_or_else(Answer::Failure, |response| Answer::Reply {
            response,
            request,
        })
    }
}

/// With a refusal as one, in whatever form the API gives it.
fn finish_reason(exchange: &Exchange, response: &Json) -> Option<String> {
    let format = exchange.endpoint.format;
    let mut reply = format.decode_reply(response).ok()?;
    format.complete_reply(&mut reply, response, &exchange.request);
    reply.finish_reason
}
