//! Trades the token for a session cookie, and gives that up again.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use backtrail_service::query;
use backtrail_web_ui::{SignIn, sign_in_page};

use crate::access::Access;

pub(crate) fn routes(access: Arc<Access>) -> Router {
    let form = async || sign_in_page("/", SignIn::FirstTry);
    Router::new()
        .route("/signin", get(form).post(submit))
        .route("/signout", post(sign_out))
        .with_state(access)
}

async fn submit(State(access): State<Arc<Access>>, form: String) -> Response {
    let fields = query::parameters(&form);
    let token = fields
        .get("token")
        .and_then(|values| values.last())
        .map_or("", |token| token.trim());
    let next = match fields.get("next").and_then(|values| values.last()) {
        Some(path) if is_own_page(path) => path,
        _ => "/",
    };

    if !access.is_token(token) {
        return sign_in_page(next, SignIn::WrongToken);
    }
    redirect_with(access.sessions.begin(), next)
}

async fn sign_out(State(access): State<Arc<Access>>, headers: HeaderMap) -> Response {
    redirect_with(access.sessions.end(&headers), "/")
}

fn redirect_with(cookies: [String; 2], path: &str) -> Response {
    let headers = AppendHeaders(cookies.map(|cookie| (header::SET_COOKIE, cookie)));
    (headers, Redirect::to(path)).into_response()
}

/// Browsers take `//host` and `/\host` for another site, and drop tabs and line breaks first.
fn is_own_page(path: &str) -> bool {
    let is_plain = path
        .bytes()
        .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    is_plain && path.starts_with('/') && !path.starts_with("//")
}
