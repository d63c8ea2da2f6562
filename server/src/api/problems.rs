//! Problems, and two versions side by side.

use axum::Json;
use axum::extract::{Path, State};
use backtrail_service::problems::{Problem, ProblemDetail, ProblemFilter, Problems, Triage};
use backtrail_service::query::RunFilter;
use backtrail_service::versions::{Comparison, TwoVersions};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::extract::{JsonBody, Parameters};
use crate::error::Result;
use crate::state::Shared;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct ProblemPath {
    /// A problem's id, or a unique prefix of one
    id: String,
}

/// The problems of the runs that pass the filters
#[utoipa::path(
    get,
    path = "/api/problems",
    params(ProblemFilter, RunFilter),
    responses((status = OK, description = "Most runs first", body = Problems))
)]
pub(super) async fn list_problems(
    State(state): Shared,
    Parameters(wanted): Parameters<ProblemFilter>,
    Parameters(filter): Parameters<RunFilter>,
) -> Result<Json<Problems>> {
    let scope = filter.to_query()?;
    Ok(Json(
        state
            .call(move |service| service.problems(&scope, &wanted))
            .await?,
    ))
}

/// A problem, with whom it hit and its newest runs
#[utoipa::path(
    get,
    path = "/api/problems/{id}",
    params(ProblemPath, RunFilter),
    responses((status = OK, description = "The problem", body = ProblemDetail))
)]
pub(super) async fn get_problem(
    State(state): Shared,
    Path(problem): Path<ProblemPath>,
    Parameters(filter): Parameters<RunFilter>,
) -> Result<Json<ProblemDetail>> {
    let scope = filter.to_query()?;
    Ok(Json(
        state
            .call(move |service| service.problem(&problem.id, &scope))
            .await?,
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewStatus {
    status: Triage,
}

/// Resolves, mutes or reopens a problem
#[utoipa::path(
    put,
    path = "/api/problems/{id}/status",
    params(ProblemPath),
    request_body = NewStatus,
    responses((status = OK, description = "The problem as it is now", body = Problem))
)]
pub(super) async fn set_status(
    State(state): Shared,
    Path(problem): Path<ProblemPath>,
    JsonBody(new): JsonBody<NewStatus>,
) -> Result<Json<Problem>> {
    Ok(Json(
        state
            .call(move |service| service.triage(&problem.id, new.status))
            .await?,
    ))
}

/// Two versions' outcomes, problems, turns, cost and time
#[utoipa::path(
    get,
    path = "/api/versions/compare",
    params(TwoVersions, RunFilter),
    responses((status = OK, description = "Both, side by side", body = Comparison))
)]
pub(super) async fn compare_versions(
    State(state): Shared,
    Parameters(versions): Parameters<TwoVersions>,
    Parameters(filter): Parameters<RunFilter>,
) -> Result<Json<Comparison>> {
    let scope = filter.to_query()?;
    Ok(Json(
        state
            .call(move |service| service.compare_versions(&versions, &scope))
            .await?,
    ))
}
