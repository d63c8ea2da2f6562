//! Statistics over many runs. Every number links to the runs behind it.

mod measure;
mod rankings;
mod tiles;

use axum::response::Response;
use backtrail_service::{Result, Service};
use leptos::prelude::*;

use crate::params::Params;
use crate::parts::elements::empty_state;
use crate::parts::forms;
use crate::parts::layout::{self, Section};

pub(super) fn page(service: &Service, params: &Params) -> Result<Response> {
    let scope = params.only(&forms::SCOPE);
    let overview = service.overview(&scope.run_query()?)?;

    let body = if overview.total.runs == 0 {
        empty_state(
            "No runs in this period",
            "Choose a longer one, or send some traces.",
        )
    } else {
        view! {
            {tiles::view(&overview, &scope)}
            {rankings::view(&overview, &scope, params)}
        }
        .into_any()
    };
    let content = view! {
        <div class="page overview">
            <header class="titled">
                <h1>"Overview"</h1>
                {forms::scope_form("/overview", params, None)}
            </header>
            {body}
        </div>
    };
    Ok(layout::section_page(Section::Overview, content.into_any()))
}
