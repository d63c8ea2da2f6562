//! A prompt as a request, with the agent's settings for its model.

use backtrail_domain::Prompt;
use backtrail_providers::Request;

use super::effects::Purpose;
use crate::definition::Definition;
use crate::model::Provider;
use crate::rules::Rules;

/// Anthropic requires a limit, and thinking counts against it. Its SDKs insist on a stream for much
/// more than this.
const ANTHROPIC_OUTPUT_TOKENS: u64 = 16_000;

pub(super) fn request_for(definition: &Definition, purpose: Purpose, prompt: Prompt) -> Request {
    let mut request = Request::new(&definition.model, prompt);
    request.max_tokens = definition.max_output_tokens;
    request.temperature = definition.temperature;
    request
        .reasoning_effort
        .clone_from(&definition.reasoning_effort);
    request.wire = definition.api.wire();
    if definition.rules < Rules::Second {
        return request;
    }

    request.wants_full_reply = true;
    // Writing to the cache costs extra, and no request repeats the one for a summary.
    request.caches_prompt = purpose != Purpose::Compaction;
    if definition.provider == Provider::Anthropic {
        request.max_tokens.get_or_insert(ANTHROPIC_OUTPUT_TOKENS);
    }
    request
}
