//! The client for OpenAI-compatible and Anthropic APIs.

use std::time::Duration;

use backtrail_domain::{Json, Reply};
use backtrail_providers::{Request, Wire};
use jiff::Timestamp;
use ureq::http::HeaderMap;
use ureq::typestate::WithBody;

use super::{Model, ModelFailure, Provider};
use crate::environment::variable;
use crate::error::HarnessError;
use crate::http::http_agent;

const ANTHROPIC_VERSION: &str = "2023-06-01";
const MAX_RESPONSE_BYTES: u64 = 64 << 20;

/// A model behind an HTTP API.
#[derive(Clone)]
pub struct HttpModel {
    provider: Provider,
    /// Without its query.
    base_url: String,
    /// The base URL's, which follows the whole path. Empty if it has none.
    query: String,
    key: Option<String>,
    timeout: Duration,
    client: ureq::Agent,
}

impl HttpModel {
    pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

    /// `base_url` ends in `/v1` for OpenAI-compatible servers, and does not for Anthropic.
    pub fn new(provider: Provider, base_url: &str, key: Option<String>) -> Self {
        let (address, query) = base_url.split_once('?').unwrap_or((base_url, ""));
        Self {
            provider,
            base_url: address.trim_end_matches('/').to_owned(),
            query: query.to_owned(),
            key,
            timeout: Self::DEFAULT_TIMEOUT,
            client: http_agent(base_url),
        }
    }

    /// Reads the provider's usual variables, such as `OPENAI_BASE_URL` and `OPENAI_API_KEY`.
    pub fn from_env(provider: Provider) -> Result<Self, HarnessError> {
        let prefix = provider.as_str().to_uppercase();
        let setting = |name: &str| variable(&format!("{prefix}_{name}"));
        let key = setting("API_KEY");

        let base_url = match setting("BASE_URL").or_else(|| setting("API_BASE")) {
            Some(url) => url,
            None if key.is_some() => provider.default_base_url().to_owned(),
            None => {
                return Err(HarnessError::Setup(format!(
                    "no model to call: set {prefix}_API_KEY, \
                     or {prefix}_BASE_URL for a server that needs no key"
                )));
            }
        };
        if !base_url.starts_with("http://") && !base_url.starts_with("https://") {
            return Err(HarnessError::Setup(format!(
                "{prefix}_BASE_URL must start with http:// or https://"
            )));
        }
        Ok(Self::new(provider, &base_url, key))
    }

    /// Sets the time allowed for each attempt.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sends a body as it is, and returns the body of a successful response.
    #[doc(hidden)]
    pub fn post(
        &self,
        path: &str,
        body: &Json,
        headers: &[(String, String)],
    ) -> Result<String, ModelFailure> {
        let mut request = self.authorised_request(path);
        for (name, value) in headers {
            request = request.header(name, value);
        }

        let mut response = request
            .content_type("application/json")
            .send(body.to_string())
            .map_err(no_answer)?;
        let text = response
            .body_mut()
            .with_config()
            .limit(MAX_RESPONSE_BYTES)
            .lossy_utf8(true)
            .read_to_string()
            .map_err(no_answer)?;
        if response.status().is_success() {
            return Ok(text);
        }

        let status = response.status().as_u16();
        let message = format!("HTTP {status}: {}", Wire::error_message(&text));
        let mut failure = ModelFailure::new(Some(status), message);
        failure.retry_after = retry_after(response.headers());
        failure.is_out_of_quota = Wire::is_out_of_quota(&text);
        Err(failure)
    }

    fn url(&self, path: &str) -> String {
        if self.query.is_empty() {
            return format!("{}{path}", self.base_url);
        }
        format!("{}{path}?{}", self.base_url, self.query)
    }

    fn authorised_request(&self, path: &str) -> ureq::RequestBuilder<WithBody> {
        let mut request = self
            .client
            .post(self.url(path))
            .config()
            .timeout_global(Some(self.timeout))
            .build();
        if self.provider == Provider::Anthropic {
            request = request.header("anthropic-version", ANTHROPIC_VERSION);
        }

        let Some(key) = &self.key else {
            return request;
        };
        // Azure's dated API takes a key in a header of its own, and a token as others do.
        if self.query.contains("api-version=") {
            request = request.header("api-key", key);
        }
        match self.provider {
            Provider::OpenAi => request.header("authorization", format!("Bearer {key}")),
            Provider::Anthropic => request.header("x-api-key", key),
        }
    }
}

impl Model for HttpModel {
    fn complete(&self, request: &Request) -> Result<Reply, ModelFailure> {
        let wire = self.provider.wire_for(request);
        let body = self.post(wire.path(), &wire.encode_request(request), &[])?;
        wire.decode_reply_to(request, &body).map_err(|error| {
            let message = format!("the model server's answer cannot be used: {error}");
            ModelFailure::new(None, message)
        })
    }

    fn provider(&self) -> Provider {
        self.provider
    }

    fn secret(&self) -> Option<&str> {
        self.key.as_deref()
    }
}

fn no_answer(error: ureq::Error) -> ModelFailure {
    ModelFailure::new(None, format!("no answer from the model server: {error}"))
}

/// Reads `Retry-After`, which is either a number of seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?;
    let seconds = match value.trim().parse() {
        Ok(seconds) => seconds,
        Err(_) => seconds_until(value)?,
    };
    Duration::try_from_secs_f64(seconds).ok()
}

fn seconds_until(date: &str) -> Option<f64> {
    let due = jiff::fmt::rfc2822::parse(date).ok()?.timestamp();
    let wait = due.duration_since(Timestamp::now());
    Some(wait.as_secs_f64().max(0.0))
}
