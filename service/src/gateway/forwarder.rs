//! Decides about each request: which provider it is for, which run it is of, and whether it passes.

use std::collections::HashMap;
use std::sync::Arc;

use backtrail_collector::Sink;
use backtrail_domain::{Message, ModelError, Part, TraceId, text};
use backtrail_gateway::{Answer, HttpRequest, ModelRequest, Responder, Upstream, Vendor, relay};
use backtrail_providers::Operation;

use super::call::{Books, OpenCall, Turn};
use super::caps::{Admission, Breach, Stalls};
use super::chains::{Chains, RunName, Scope, latest_answer};
use super::config::{GatewayConfig, url_key};
use super::recorder::{Counters, Recorder};
use super::spans::{Asked, CapEvent, EndedCall};
use crate::clock::now_ns;
use crate::error::Result;
use crate::service::Service;
use crate::shared_settings::CurrentSettings;

/// Ours, and the one with which Claude Code names its session.
const RUN_HEADERS: [&str; 2] = ["x-backtrail-run", "x-claude-code-session-id"];
const AGENT_HEADER: &str = "x-backtrail-agent";
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// A shorter key is a placeholder, such as `none`, and may be a word of any message.
const MIN_KEY_BYTES: usize = 8;

const AWS_DOMAINS: [&str; 3] = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"];
const SIGNED_FOR_US: &str = "this request is signed for the gateway's address, so Bedrock would refuse it; \
    use a Bedrock API key, in AWS_BEARER_TOKEN_BEDROCK";

pub struct Forwarder {
    upstreams: HashMap<Vendor, Upstream>,
    config: GatewayConfig,
    books: Arc<Books>,
    /// Set under `record`: the one run that all calls are of, and its agent's name.
    only_run: Option<(RunName, String)>,
    /// Where the runs' pages are, if a server shows them.
    pages_url: Option<String>,
}

impl Service {
    /// The gateway of a server whose pages are at `pages_url`.
    pub fn gateway(&self, config: &GatewayConfig, pages_url: &str) -> Result<Forwarder> {
        let counters = self.runs.gateway_counters();
        let mut forwarder = Forwarder::new(
            config.upstreams()?,
            config,
            self.runs.settings().clone(),
            self.sink(),
            counters,
        );
        forwarder.pages_url = Some(pages_url.to_owned());
        Ok(forwarder)
    }
}

impl Forwarder {
    pub(crate) fn new(
        upstreams: HashMap<Vendor, Upstream>,
        config: &GatewayConfig,
        settings: CurrentSettings,
        sink: Arc<dyn Sink>,
        counters: Counters,
    ) -> Self {
        let books = Books {
            chains: Chains::default(),
            recorder: Recorder::start(sink, counters),
            settings,
        };
        Self {
            upstreams,
            config: config.clone(),
            books: Arc::new(books),
            only_run: None,
            pages_url: None,
        }
    }

    pub(crate) fn for_one_run(
        mut self,
        run: RunName,
        agent: &str,
        pages_url: Option<String>,
    ) -> Self {
        self.only_run = Some((run, agent.to_owned()));
        self.pages_url = pages_url;
        self
    }

    /// Waits until the calls that have ended are stored.
    pub fn flush(&self) {
        self.books.recorder.flush();
    }

    fn upstream_for(&self, request: &HttpRequest) -> std::result::Result<&Upstream, String> {
        let vendor = Vendor::of(request);
        let Some(upstream) = self.upstreams.get(&vendor) else {
            return Err(match self.only_run {
                Some(_) => format!(
                    "this provider is not named in the environment; set {}",
                    vendor.url_variables()[0]
                ),
                None => format!(
                    "the gateway has no such provider; set gateway.{} in its configuration",
                    url_key(vendor)
                ),
            });
        };
        let is_signed = request
            .header("authorization")
            .is_some_and(|value| value.starts_with("AWS4-"));
        let is_aws = AWS_DOMAINS
            .iter()
            .any(|domain| upstream.host().ends_with(domain));
        if is_signed && is_aws {
            return Err(SIGNED_FOR_US.to_owned());
        }
        Ok(upstream)
    }

    fn names_of(&self, request: &HttpRequest) -> (Option<RunName>, Option<String>) {
        let agent = request
            .header(AGENT_HEADER)
            .map(|name| text::clip(name, 200).into_owned());
        match &self.only_run {
            Some((run, usual_agent)) => (Some(*run), agent.or(Some(usual_agent.clone()))),
            None => (run_named_by(request), agent),
        }
    }

    /// `None` for a call that passes unrecorded. The error is the refusal of one past a cap.
    fn open_call(&self, call: &ModelRequest) -> std::result::Result<Option<OpenCall>, String> {
        let ModelRequest {
            http,
            endpoint,
            body,
        } = call;
        let counters = &self.books.recorder.counters;
        let (named_run, agent) = self.names_of(http);
        // The provider is the judge of a request that we cannot read.
        let Ok(request) = endpoint.decode_request(body) else {
            counters.unrecorded.inc();
            return Ok(None);
        };

        let mut turn = None;
        let (run, settings) = if request.operation == Operation::Generate {
            let scope = Scope {
                named_run: named_run.map(|run| run.id),
                agent: agent.clone(),
            };
            let position = self.books.chains.position_of(scope, &request.prompt, call);
            let link = self.books.chains.begin_call(&position);
            let id = link.chain.run.id;
            let caps = self.config.caps_for(agent.as_deref());
            turn = Some(Turn {
                position,
                link,
                caps,
            });
            (
                named_run.unwrap_or(RunName { id, parent: None }),
                endpoint.settings_of(body),
            )
        } else {
            // Nothing in an embeddings call says which run it is of.
            let Some(run) = named_run else {
                return Ok(None);
            };
            (run, body.clone())
        };

        counters.calls.inc();
        let mut asked = Asked {
            run,
            chain: turn.as_ref().map_or(0, |turn| turn.link.chain.number),
            agent,
            vendor: Vendor::of(http),
            request,
            settings,
            size_bytes: http.body.len(),
            is_retry: http.is_retry() == Some(true),
            turn_cap: None,
            cap: None,
            start_ns: now_ns(),
        };
        if let Some(turn) = &turn {
            asked = self.hold_to_caps(turn, asked)?;
        }
        Ok(Some(OpenCall::new(
            self.books.clone(),
            endpoint.clone(),
            asked,
            turn,
            keys_in(http),
        )))
    }

    fn hold_to_caps(&self, turn: &Turn, mut asked: Asked) -> std::result::Result<Asked, String> {
        let is_enforced = turn.caps.report_only != Some(true);
        if is_enforced {
            asked.turn_cap = turn.caps.max_turns.map(usize::from);
        }
        let stall = self.look_for_stall(turn, asked.request.prompt.split_instructions().1);
        let admission = turn.link.chain.run.budget.lock().admit(&turn.caps, stall);
        let (Admission::Breach(breach) | Admission::LaterBreach(breach)) = &admission else {
            return Ok(asked);
        };

        let is_first = matches!(admission, Admission::Breach(_));
        self.books.recorder.counters.past_cap.inc();
        if is_first {
            let cap: &str = breach.stop_reason.into();
            tracing::warn!(run = %asked.run.id, cap, stopped = is_enforced, "a run is past its cap");
        }
        if !is_enforced {
            asked.cap = Some(CapEvent::Reported(breach.stop_reason));
            return Ok(asked);
        }

        self.books.chains.end_call(&turn.position, &turn.link, None);
        let refusal = self.refusal(breach, asked.run.id);
        if is_first {
            asked.cap = Some(CapEvent::Stopped(breach.stop_reason));
            self.books.recorder.record(EndedCall {
                asked,
                reply: Err(ModelError {
                    status: Some(400),
                    message: format!("Backtrail: {refusal}"),
                }),
                response: None,
                end_ns: now_ns(),
            });
        }
        Err(refusal)
    }

    fn look_for_stall(&self, turn: &Turn, conversation: &[Message]) -> Option<String> {
        if turn.caps.stop_stalls != Some(true) {
            return None;
        }
        let mut state = turn.link.chain.stalls.lock();
        let stalls = state.get_or_insert_with(|| Stalls::new(&self.books.settings.get().detectors));
        if !stalls.is_new(turn.position.digest) {
            return None;
        }

        let answer = latest_answer(conversation);
        let later = conversation[answer.end..].iter();
        let results: Vec<_> = later.flat_map(Message::tool_results).collect();
        let parts = conversation[answer]
            .iter()
            .flat_map(|message| Part::requests_in(&message.parts));
        let mut requests: Vec<_> = parts.cloned().collect();
        if requests.is_empty() {
            // The provider keeps the history, so only the results are in the request.
            requests = turn.link.requests.to_vec();
        }
        stalls.observe(&requests, &results)
    }

    fn refusal(&self, breach: &Breach, run: TraceId) -> String {
        let place = match &self.pages_url {
            Some(url) => format!("{url}/runs/{run}"),
            None => format!("`backtrail show {}`", run.short()),
        };
        format!("this run was stopped, since {} See {place}", breach.message)
    }
}

impl Responder for Forwarder {
    async fn answer_model(&self, call: ModelRequest) -> Answer {
        let upstream = match self.upstream_for(&call.http) {
            Ok(upstream) => upstream,
            Err(cause) => return Answer::refusal(cause),
        };
        let opened = self.open_call(&call);
        // The parsed body is as large as the request, and the call may stay open for minutes.
        let ModelRequest { http, body, .. } = call;
        drop(body);
        match opened {
            Ok(Some(open_call)) => relay(upstream, http, open_call).await,
            Ok(None) => relay(upstream, http, ()).await,
            Err(refusal) => Answer::refusal(refusal),
        }
    }

    async fn answer_other(&self, request: HttpRequest) -> Answer {
        match self.upstream_for(&request) {
            Ok(upstream) => relay(upstream, request, ()).await,
            Err(cause) => Answer::refusal(cause),
        }
    }
}

/// A `traceparent` is `VERSION-TRACE-SPAN-FLAGS`. Our own header takes any text.
fn run_named_by(request: &HttpRequest) -> Option<RunName> {
    let mut fields = request
        .header("traceparent")
        .unwrap_or_default()
        .split('-')
        .skip(1);
    if let Some(Ok(id)) = fields.next().map(str::parse) {
        let parent = fields.next().and_then(|span| span.parse().ok());
        return Some(RunName { id, parent });
    }

    let mut names = RUN_HEADERS
        .iter()
        .filter_map(|header| request.headers.get(*header));
    let name = names.find(|name| !name.is_empty())?;
    let name = String::from_utf8_lossy(name.as_bytes());
    let id = name
        .parse()
        .unwrap_or_else(|_| TraceId::derive(&["gateway", &name]));
    Some(RunName { id, parent: None })
}

fn keys_in(request: &HttpRequest) -> Vec<String> {
    let in_headers = KEY_HEADERS
        .iter()
        .filter_map(|name| request.header(name)?.rsplit(' ').next());
    let parameters = request.uri.query().unwrap_or_default().split('&');
    let in_query = parameters.filter_map(|parameter| parameter.strip_prefix("key="));
    in_headers
        .chain(in_query)
        .filter(|key| key.len() >= MIN_KEY_BYTES)
        .map(str::to_owned)
        .collect()
}
