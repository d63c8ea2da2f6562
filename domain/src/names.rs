//! Backtrail's own span attributes, which the harness and the replayer write and analysis reads.
//!
//! They are part of stored traces, so their names and meanings are fixed.

/// On a start marker and a segment span: which life of the process, from 1.
pub const SEGMENT: &str = "backtrail.segment";
/// On a start marker: the agent's definition as JSON, without commands, addresses or keys.
pub const DEFINITION: &str = "backtrail.definition";
/// On a start marker, its definition's number. On a step, the number of the definition in force.
pub const DEFINED_BY: &str = "backtrail.defined_by";
/// On a tool call whose arguments a hook rewrote: those that the model wrote.
pub const REQUESTED_ARGUMENTS: &str = "backtrail.requested_arguments";
/// On the first start marker: the task and earlier messages, as JSON.
pub const OPENING: &str = "backtrail.opening";
/// The place of an effect in a harness run, whatever order parallel work finished in.
pub const KEY: &str = "backtrail.key";
/// On a harness model call: `turn`, `plan` or `compaction`.
pub const PURPOSE: &str = "backtrail.purpose";
/// On a failed verification: the text given to the model.
pub const FEEDBACK: &str = "backtrail.feedback";
pub const OUTCOME: &str = "backtrail.outcome";
pub const STOP_REASON: &str = "backtrail.stop_reason";
pub const MAX_TURNS: &str = "backtrail.max_turns";
pub const ATTEMPTS: &str = "backtrail.attempts";
/// On a tool call: `read`, `idempotent` or `unsafe`.
pub const TOOL_EFFECT: &str = "backtrail.tool.effect";
/// On an imported tool call: its source says that it did not fail, whatever its result reads like.
pub const SUCCEEDED: &str = "backtrail.tool.succeeded";
/// On a step that was answered from a recording.
pub const REPLAYED: &str = "backtrail.replayed";
/// On a resource: the server removed all content before storing.
pub const CONTENT_REMOVED: &str = "backtrail.content_removed";
/// On a replay or fork: its [`RunLink`](crate::RunLink) as JSON.
pub const LINK: &str = "backtrail.link";
/// Beside [`LINK`], on a replay: `reproduced`, `diverged` or `stopped`.
pub const VERDICT: &str = "backtrail.verdict";
/// Beside [`LINK`], when a fork gave the model another result than the program's:
/// `[call id, result, step]` as JSON.
pub const EDITED_RESULT: &str = "backtrail.edited_result";
/// Beside [`LINK`], when a program's own spans make up the run: how many model calls were replayed.
pub const REPLAYED_CALLS: &str = "backtrail.replayed_calls";
/// On a run of a sealed program: the time at which its clock started, in Unix milliseconds.
pub const CLOCK_START: &str = "backtrail.clock_start";
/// On a model call that passed through us: the provider's whole response, as JSON.
pub const RESPONSE: &str = "backtrail.response";
/// Beside [`RESPONSE`]: the request's body as JSON, without its conversation and instructions.
pub const REQUEST_SETTINGS: &str = "backtrail.request_settings";
/// On a program's own model span, when a fork changed the request on its way: the
/// [`Prompt`](crate::Prompt) that the model really got, as JSON.
pub const SENT_PROMPT: &str = "backtrail.sent_prompt";
/// Beside [`SENT_PROMPT`]: the model that was really asked.
pub const SENT_MODEL: &str = "backtrail.sent_model";
/// The instrumentation scope of the spans that an import makes from a transcript.
pub const TRANSCRIPT_SCOPE: &str = "backtrail.transcript";
/// On a model call that the gateway forwarded: which chain of calls it belongs to, from 1 within its
/// run. Each call of a chain continues the messages of the one before.
pub const CHAIN: &str = "backtrail.chain";
/// Beside [`CHAIN`]: the client's SDK sent this request by itself, because the one before failed.
pub const RETRY: &str = "backtrail.retry";
/// Beside [`CHAIN`]: the cap that would have stopped the call, had it not been set to only report.
pub const CAP_PASSED: &str = "backtrail.cap_passed";
/// On an imported span whose times were not measured: its [`Timing`](crate::Timing).
pub const TIMING: &str = "backtrail.timing";
/// On an imported model call: the tier of service on which it was answered.
pub const SERVICE_TIER: &str = "backtrail.service_tier";
/// On an imported model call: how many of its cache writes were for an hour.
pub const HOUR_CACHE_WRITE: &str = "backtrail.hour_cache_write_tokens";
/// On an imported model call or agent: its cost in US dollars, as its source reckoned it.
pub const RECKONED_COST: &str = "backtrail.reckoned_cost_usd";
/// On the root of a run that `record` made: the status with which its program exited.
pub const EXIT_STATUS: &str = "backtrail.exit_status";
