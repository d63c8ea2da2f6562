//! The store as a whole.

use std::io::{self, Read};
use std::time::Duration;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use backtrail_domain::{Overview, Stats};
use backtrail_service::query::RunFilter;
use backtrail_service::{Error, ImportReport, Service, SqlRows};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::extract::{JsonBody, Parameters};
use crate::error::{ApiError, Result};
use crate::state::Shared;

const BACKUP_BLOCK_BYTES: u64 = 1 << 18;

/// Whether the server is ready. Needs no token
#[utoipa::path(
    get,
    path = "/healthz",
    responses(
        (status = OK, description = "Ready", body = str),
        (status = SERVICE_UNAVAILABLE, description = "Records are refused, as on a full disk"),
    )
)]
pub(super) async fn health(State(state): Shared) -> Result<&'static str> {
    state.call(Service::check_health).await?;
    Ok("ok\n")
}

/// The server's metrics, for Prometheus
#[utoipa::path(
    get,
    path = "/metrics",
    responses((status = OK, description = "Prometheus's text format", body = str))
)]
pub(super) async fn metrics(State(state): Shared) -> Result<Response> {
    let text = state.call(Service::metrics).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response())
}

/// What is stored, analysed and listed
#[utoipa::path(
    get,
    path = "/api/stats",
    responses((status = OK, description = "The counts", body = Stats))
)]
pub(super) async fn stats(State(state): Shared) -> Result<Json<Stats>> {
    Ok(Json(state.call(Service::stats).await?))
}

/// Runs added up by time and by name
///
/// The filters on content, `q` and `attribute`, do not apply.
#[utoipa::path(
    get,
    path = "/api/overview",
    params(RunFilter),
    responses((status = OK, description = "The totals", body = Overview))
)]
pub(super) async fn overview(
    State(state): Shared,
    Parameters(filter): Parameters<RunFilter>,
) -> Result<Json<Overview>> {
    let query = filter.to_query()?;
    let overview = state.call(move |service| service.overview(&query)).await?;
    Ok(Json(overview))
}

#[derive(Deserialize, ToSchema)]
pub(super) struct Sql {
    sql: String,
}

/// One SELECT over the runs that pass the filters
#[utoipa::path(
    post,
    path = "/api/sql",
    params(RunFilter),
    request_body = Sql,
    responses((status = OK, description = "The result", body = SqlRows))
)]
pub(super) async fn sql(
    State(state): Shared,
    Parameters(filter): Parameters<RunFilter>,
    JsonBody(query): JsonBody<Sql>,
) -> Result<Json<SqlRows>> {
    let scope = filter.to_query()?;
    let rows = state
        .call(move |service| service.sql(&query.sql, scope))
        .await?;
    Ok(Json(rows))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Upload {
    /// The file's name, for messages
    name: Option<String>,
}

/// Imports one file of any known format
#[utoipa::path(
    post,
    path = "/api/import",
    params(Upload),
    request_body(content(("application/octet-stream"))),
    responses((status = OK, description = "What was read, and what was not", body = ImportReport))
)]
pub(super) async fn import(
    State(state): Shared,
    Parameters(upload): Parameters<Upload>,
    body: Body,
) -> Result<Json<ImportReport>> {
    let heavy_work = state.service.begin_heavy_work()?;

    let max_mb = state.limits.body_mb;
    let max_bytes = max_mb.saturating_mul(1 << 20);
    let time_limit = Duration::from_secs(state.limits.body_seconds);
    let Ok(Ok(content)) = tokio::time::timeout(time_limit, to_bytes(body, max_bytes)).await else {
        return Err(ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the file is over {max_mb} MB, or took too long to arrive"),
            "use `backtrail import`",
        ));
    };

    let report = state.call(move |service| {
        let name = upload.name.as_deref().unwrap_or("upload");
        service.import(heavy_work, name, &content, max_bytes as u64)
    });
    Ok(Json(report.await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Extent {
    /// If true, the copy may lack the runs that do not pass the filters. Otherwise they do not apply
    partial: Option<String>,
}

/// A consistent copy of the database
#[utoipa::path(
    get,
    path = "/api/backup",
    params(Extent, RunFilter),
    responses((status = OK, description = "The file", content_type = "application/octet-stream"))
)]
pub(super) async fn backup(
    State(state): Shared,
    Parameters(extent): Parameters<Extent>,
    Parameters(filter): Parameters<RunFilter>,
) -> Result<Response> {
    let is_partial = extent.partial.as_deref() == Some("true");
    let scope = is_partial.then(|| filter.to_query()).transpose()?;
    let copy = state.call(move |service| service.temporary_backup(scope.as_ref()));
    let (mut file, folder) = copy.await?;
    let length = file.metadata().map_err(Error::from)?.len();

    let blocks = std::iter::from_fn(move || {
        // Owned by the stream, so that the copy is removed when the response ends or breaks off.
        let _folder = &folder;
        next_block(&mut file).transpose()
    });
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, length.to_string()),
    ];
    Ok((headers, Body::from_stream(futures::stream::iter(blocks))).into_response())
}

fn next_block(file: impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut block = Vec::new();
    match file.take(BACKUP_BLOCK_BYTES).read_to_end(&mut block)? {
        0 => Ok(None),
        _ => Ok(Some(block)),
    }
}
