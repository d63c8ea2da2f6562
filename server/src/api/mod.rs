//! The JSON API. Users' scripts rely on it: fields and routes are added, never changed.
//!
//! A handler's attribute gives both its route and its entry in the OpenAPI document, so the two
//! cannot drift apart. Its doc comment is the summary there.

mod events;
mod extract;
mod notes;
mod openapi;
mod problems;
mod replays;
mod runs;
mod steps;
mod store;
mod streaming;

use std::sync::Arc;

use axum::{Extension, Router};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::state::AppState;

pub(crate) fn routes(state: Arc<AppState>) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(openapi::base())
        .routes(routes!(store::health))
        .routes(routes!(store::metrics))
        .routes(routes!(openapi::document))
        .routes(routes!(store::stats))
        .routes(routes!(store::overview))
        .routes(routes!(store::sql))
        .routes(routes!(store::import))
        .routes(routes!(store::backup))
        .routes(routes!(events::events))
        .routes(routes!(runs::diff))
        .routes(routes!(problems::list_problems))
        .routes(routes!(problems::get_problem))
        .routes(routes!(problems::set_status))
        .routes(routes!(problems::compare_versions))
        .routes(routes!(runs::list_runs))
        .routes(routes!(runs::get_run, runs::delete_run))
        .routes(routes!(runs::export_run))
        .routes(routes!(runs::records))
        .routes(routes!(steps::list_steps))
        .routes(routes!(steps::get_step))
        .routes(routes!(notes::list_notes, notes::set_note))
        .routes(routes!(notes::set_pin))
        .routes(routes!(replays::replay))
        .routes(routes!(replays::fork))
        .routes(routes!(replays::decide))
        .split_for_parts();

    openapi::add_what_all_routes_share(&mut document);
    router
        .layer(Extension(Arc::new(document)))
        .with_state(state)
}
