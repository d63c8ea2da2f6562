//! What Backtrail's own harness, replayer and gateway add to the GenAI conventions.

use backtrail_domain::{Json, Outcome, Prompt, names};
use backtrail_providers::shapes;
use serde::de::DeserializeOwned;

use super::Dialect;
use super::fields::{ModelFields, RequestSettings, ToolFields};
use crate::facts::{Context, Kind, OwnFacts, fill};
use crate::view::SpanView;

pub(super) struct Backtrail;

impl Dialect for Backtrail {
    fn claims(&self, name: &str) -> bool {
        name.starts_with("backtrail.")
    }

    fn kind(&self, span: &SpanView) -> Option<Kind> {
        // The harness also has spans for work that is no call, such as its start marker.
        let is_from_harness = span.has(&[names::DEFINITION, names::KEY]);
        if is_from_harness && !span.has(&["gen_ai.operation.name"]) {
            Some(Kind::Other)
        } else {
            None
        }
    }

    fn context(&self, span: &SpanView, _kind: Kind) -> Context {
        Context {
            max_turns: span.count(&[names::MAX_TURNS]).map(|cap| cap as usize),
            replayed: span.flag(names::REPLAYED) == Some(true),
            own: Some(Box::new(own_facts(span))),
            ..Context::default()
        }
    }

    fn model(&self, span: &SpanView) -> ModelFields {
        let response = self.raw_response(span);
        let mut billing = response.as_ref().map(shapes::billing).unwrap_or_default();
        fill(&mut billing.service_tier, || {
            span.string(&[names::SERVICE_TIER])
        });
        if let Some(tokens) = span.count(&[names::HOUR_CACHE_WRITE]) {
            billing.hour_cache_write_tokens = tokens;
        }
        ModelFields {
            request_model: span.string(&[names::SENT_MODEL]),
            reported_cost_usd: span.amount(&[names::RECKONED_COST]),
            billing,
            ..ModelFields::default()
        }
    }

    fn prompt(&self, span: &SpanView) -> Prompt {
        deserialize(span, names::SENT_PROMPT).unwrap_or_default()
    }

    fn raw_response(&self, span: &SpanView) -> Option<Json> {
        span.json(&[names::RESPONSE])
    }

    fn settings(&self, span: &SpanView) -> Option<RequestSettings> {
        span.json(&[names::REQUEST_SETTINGS])
            .map(RequestSettings::Whole)
    }

    fn tool(&self, span: &SpanView) -> ToolFields {
        // An idempotent tool counts as writing. Two steps have different idempotency keys, so a
        // receiver that honours those still acts twice.
        let effect = span.text(&[names::TOOL_EFFECT]);
        ToolFields {
            writes: effect.map(|effect| effect != "read"),
            ..ToolFields::default()
        }
    }
}

fn own_facts(span: &SpanView) -> OwnFacts {
    let outcome = span.text(&[names::OUTCOME]);
    let purpose = span.text(&[names::PURPOSE]);
    OwnFacts {
        segment: span.count(&[names::SEGMENT]),
        outcome: outcome.and_then(|name| Outcome::from_name(&name)),
        stop_reason: span.string(&[names::STOP_REASON]),
        has_definition: span.has(&[names::DEFINITION]),
        is_aside: purpose.is_some_and(|purpose| purpose != "turn"),
        attempts: span.count(&[names::ATTEMPTS]).unwrap_or(1),
        link: deserialize(span, names::LINK),
        verdict: span.string(&[names::VERDICT]),
        replayed_calls: span.count(&[names::REPLAYED_CALLS]).unwrap_or(0) as usize,
        edited_result: deserialize(span, names::EDITED_RESULT),
        chain: span.count(&[names::CHAIN]),
    }
}

fn deserialize<T: DeserializeOwned>(span: &SpanView, key: &str) -> Option<T> {
    serde_json::from_value(span.json(&[key])?).ok()
}
