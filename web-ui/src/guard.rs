//! Who may ask. Every request passes here, whatever its route or protocol.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use sha2::{Digest, Sha256};

use crate::error::Failure;
use crate::{App, pages};

const COOKIE: &str = "backtrail_session";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Access {
    /// Allows everything. With none, the server must listen on loopback only.
    pub token: Option<String>,
    /// Allows only sending telemetry.
    pub ingest_token: Option<String>,
    /// Names that the server answers to, besides `localhost` and addresses.
    pub hosts: Vec<String>,
    /// Web origins that may send telemetry.
    pub origins: Vec<String>,
    pub tls: bool,
}

impl Access {
    pub(crate) fn is_token(&self, given: &str) -> bool {
        self.token.as_deref().is_some_and(|token| same_secret(token, given))
    }

    /// The `Set-Cookie` value that signs a browser in. It does not hold the token itself.
    pub(crate) fn cookie(&self) -> String {
        format!(
            "{COOKIE}={}; Path=/; HttpOnly; SameSite=Lax; Max-Age=2592000{}",
            self.session(),
            if self.tls { "; Secure" } else { "" }
        )
    }

    fn session(&self) -> String {
        base64::engine::general_purpose::URL_SAFE_NO_PAD
            .encode(Sha256::digest(format!("session {}", self.token.as_deref().unwrap_or_default())))
    }

    /// A name that someone else controls could be pointed at this machine, and its pages then read
    /// a server that has no token.
    fn answers_to(&self, authority: &str) -> bool {
        let Ok(authority) = authority.parse::<Authority>() else { return false };
        let host = authority.host();
        let is_own = host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        is_own
            || self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host))
            || self.hosts.is_empty() && self.token.is_some()
    }

    fn authorise(&self, headers: &HeaderMap, is_export: bool) -> Result<(), Failure> {
        let bearer = text(headers, header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        let mut cookies = headers
            .get_all(header::COOKIE)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| value.split(';'));
        let is_signed_in = cookies.any(|cookie| {
            cookie
                .trim()
                .split_once('=')
                .is_some_and(|(name, value)| name == COOKIE && same_secret(value, &self.session()))
        });
        let has_ingest_token =
            bearer.zip(self.ingest_token.as_deref()).is_some_and(|(given, token)| same_secret(given, token));
        match bearer {
            _ if self.token.is_none() || is_signed_in || has_ingest_token && is_export => Ok(()),
            Some(given) if self.is_token(given) => Ok(()),
            _ if has_ingest_token => Err(Failure::new(
                StatusCode::FORBIDDEN,
                "an ingest token can only send telemetry",
                "use the server's main token",
            )),
            _ => Err(Failure::new(
                StatusCode::UNAUTHORIZED,
                "the token is missing or wrong",
                "send `Authorization: Bearer TOKEN`; commands read BACKTRAIL_TOKEN",
            )),
        }
    }
}

/// Comparing digests takes the same time however much of a guess is right.
fn same_secret(a: &str, b: &str) -> bool {
    Sha256::digest(a) == Sha256::digest(b)
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    Some(headers.get(name)?.to_str().unwrap_or_default())
}

pub(crate) async fn check(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (access, path, headers) = (&app.access, request.uri().path(), request.headers());
    let is_export = path.starts_with("/v1/") || path.starts_with("/opentelemetry.");
    let host = text(headers, header::HOST).or(request.uri().authority().map(Authority::as_str)).unwrap_or("localhost");
    let origin = text(headers, header::ORIGIN);
    let allowed_origin = headers
        .get(header::ORIGIN)
        .filter(|_| is_export && access.origins.iter().any(|allowed| Some(allowed.trim_end_matches('/')) == origin))
        .cloned();
    let is_other_site = match origin {
        Some(origin) => origin.split_once("://").is_none_or(|(_, authority)| !authority.eq_ignore_ascii_case(host)),
        None => {
            text(headers, "sec-fetch-site").is_some_and(|site| site.ends_with("-site"))
                && text(headers, "sec-fetch-mode") != Some("navigate")
        }
    };
    let verdict = if !access.answers_to(host) {
        Err(Failure::new(
            StatusCode::FORBIDDEN,
            format!("this server does not answer to the host {host:?}"),
            "start it with --allow-host NAME",
        ))
    } else if is_other_site && allowed_origin.is_none() {
        Err(Failure::new(
            StatusCode::FORBIDDEN,
            "requests from other sites' pages are refused",
            "for a browser's exporter, start the server with --allow-origin ORIGIN",
        ))
    } else if ["/healthz", "/signin"].contains(&path) || allowed_origin.is_some() && request.method() == Method::OPTIONS
    {
        Ok(())
    } else {
        access.authorise(headers, is_export)
    };
    let mut response = match verdict {
        Ok(()) if allowed_origin.is_some() && request.method() == Method::OPTIONS => {
            let asked = headers
                .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
                .cloned()
                .unwrap_or(HeaderValue::from_static("content-type"));
            (
                StatusCode::NO_CONTENT,
                [
                    (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("POST")),
                    (header::ACCESS_CONTROL_ALLOW_HEADERS, asked),
                ],
            )
                .into_response()
        }
        Ok(()) => next.run(request).await,
        Err(failure) if is_export => {
            backtrail_collector::refusal(headers, failure.status, &format!("{}: {}", failure.message, failure.hint))
        }
        Err(failure)
            if failure.status == StatusCode::UNAUTHORIZED
                && text(headers, header::ACCEPT).is_some_and(|accept| accept.contains("text/html")) =>
        {
            pages::signin::form(request.uri().path_and_query().map_or("/", |target| target.as_str()), false)
        }
        Err(failure) => failure.into_response(),
    };
    let headers = response.headers_mut();
    headers.extend(allowed_origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
    let protections: [(HeaderName, _); 4] = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in protections.into_iter().filter(|_| !is_export) {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
