//! The pages, rendered on the server. Every view and selection has a URL.

mod conversations;
mod diff;
mod overview;
mod problems;
pub(crate) mod run;
mod runs;
pub(crate) mod sign_in;
mod sql;
mod versions;
mod waiting;
mod welcome;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use backtrail_service::{Result, Service, run_blocking};
use parking_lot::Mutex;

use self::run::Outline;
pub use self::welcome::Senders;
use crate::error::error_page;
use crate::params::Params;

/// What the pages' handlers share.
pub struct App {
    service: Arc<Service>,
    senders: Senders,
    /// The outline of the run that was opened last. A run's page asks for a fragment at every
    /// scroll and selection, and each of those needs it.
    last_outline: Mutex<Option<Arc<Outline>>>,
}

impl App {
    pub fn new(service: Arc<Service>, senders: Senders) -> Self {
        Self {
            service,
            senders,
            last_outline: Mutex::default(),
        }
    }

    /// Call this after deleting a run, so that its content does not stay in memory.
    pub fn clear_cache(&self) {
        *self.last_outline.lock() = None;
    }

    fn outline(&self, name: &str) -> Result<Arc<Outline>> {
        let recording = self.service.recording(name)?;
        if let Some(cached) = &*self.last_outline.lock()
            && Arc::ptr_eq(&cached.recording, &recording)
        {
            return Ok(cached.clone());
        }

        let outline = Arc::new(Outline::new(recording));
        *self.last_outline.lock() = Some(outline.clone());
        Ok(outline)
    }
}

pub(crate) fn routes() -> Router<Arc<App>> {
    let run_list = async |State(app): State<Arc<App>>, params: Params| {
        respond(move || runs::page(&app.service, app.senders, &params)).await
    };
    let one_problem =
        async |State(app): State<Arc<App>>, Path(name): Path<String>, params: Params| {
            respond(move || problems::detail_page(&app.service, &name, &params)).await
        };

    Router::new()
        .route("/", get(run_list))
        .route("/conversations", page(conversations::page))
        .route("/diff", page(diff::page))
        .route("/overview", page(overview::page))
        .route("/filters", page(runs::picker_options))
        .route("/problems", page(problems::list_page))
        .route("/problems/{id}", get(one_problem))
        .route("/versions", page(versions::page))
        .route("/waiting", page(waiting::page))
        .route("/sql", page(sql::page))
        .route("/sql/result.csv", page(sql::download))
        .route("/runs/{id}", run_page(run::page))
        .route("/runs/{id}/rows", run_page(run::rows_fragment))
        .route("/runs/{id}/detail", run_page(run::detail_fragment))
        .route("/runs/{id}/image", run_page(run::image))
        .route("/runs/{id}/debug", run_page(run::debugger_page))
}

fn page(render: fn(&Service, &Params) -> Result<Response>) -> MethodRouter<Arc<App>> {
    get(async move |State(app): State<Arc<App>>, params: Params| {
        respond(move || render(&app.service, &params)).await
    })
}

/// For a route whose `{id}` names a run.
fn run_page(render: fn(&Service, &Outline, &Params) -> Result<Response>) -> MethodRouter<Arc<App>> {
    let handler = async move |State(app): State<Arc<App>>, Path(name): Path<String>, params| {
        respond(move || {
            let outline = app.outline(&name)?;
            render(&app.service, &outline, &params)
        })
        .await
    };
    get(handler)
}

/// Renders on a blocking thread, because pages query the store.
async fn respond(render: impl FnOnce() -> Result<Response> + Send + 'static) -> Response {
    match run_blocking(render).await {
        Ok(response) => response,
        Err(error) => error_page(&error),
    }
}
