//! The form that narrows the list of runs.

use backtrail_domain::{Facet, text};
use leptos::prelude::*;

use super::columns::Column;
use crate::params::Params;
use crate::parts::elements::{list, styled_link};
use crate::parts::forms;
use crate::parts::labels::humanise;
use crate::parts::picker::Picker;

const PICKERS: [Picker; 11] = [
    Picker::Of(Facet::Outcome),
    Picker::Of(Facet::Finding),
    Picker::Of(Facet::Agent),
    Picker::Of(Facet::Version),
    Picker::Of(Facet::Environment),
    Picker::Of(Facet::UserId),
    Picker::Of(Facet::Model),
    Picker::Of(Facet::Tool),
    Picker::Of(Facet::Service),
    Picker::Labels,
    Picker::Of(Facet::Origin),
];

/// Filters that have no control in the form. Links on other pages set them, and each is shown as a
/// chip that removes it.
const LINKED_FILTERS: [&str; 8] = [
    "problem",
    "failure",
    "failed_tool",
    "conversation",
    "parent",
    "until",
    "stalled",
    "replays",
];
/// Set by links in the table and its footer.
const LIST_OPTIONS: [&str; 3] = ["sort", "order", "all"];

pub(super) fn view(params: &Params) -> AnyView {
    let hidden_fields = LINKED_FILTERS
        .into_iter()
        .chain(LIST_OPTIONS)
        .map(|name| forms::hidden_field(name, params));
    let is_narrowed = !params.without("column").is_empty();
    let clear_link = is_narrowed.then(|| {
        styled_link(
            params.only(&["column"]).to_url("/"),
            "button quiet",
            "Clear",
        )
    });
    let chips = LINKED_FILTERS
        .into_iter()
        .filter_map(|name| removable_chip(name, params));

    view! {
        <form class="run-filters" action="/" role="search" autocomplete="off" data-auto-submit>
            <div class="filters compact">
                {search_field(params)}
                {attribute_fields(params)}
                {forms::period_select(params)}
                <button>"Filter"</button>
                {Column::chooser(params)}
            </div>
            <div class="filters compact">
                {list(PICKERS.map(|picker| picker.view(params)))}
                {list(chips)}
                {clear_link}
            </div>
            {list(hidden_fields)}
        </form>
    }
    .into_any()
}

fn search_field(params: &Params) -> AnyView {
    view! {
        <label class="field search">
            <span>"Search content"</span>
            <input type="search" name="q" value=params.text("q") placeholder="Search any message or result, or paste a run's id" data-search/>
        </label>
    }
    .into_any()
}

/// A field for each attribute that is asked for, and one for another.
fn attribute_fields(params: &Params) -> AnyView {
    let values = params
        .all("attribute")
        .iter()
        .cloned()
        .chain([String::new()]);
    list(values.map(|value| {
        view! {
            <label class="field attribute">
                <span>"Attribute"</span>
                <input name="attribute" value=value placeholder="attribute=value" pattern=".+=.*" title="A key, = and a value"/>
            </label>
        }
        .into_any()
    }))
}

fn removable_chip(name: &str, params: &Params) -> Option<AnyView> {
    params.get(name)?;
    let label = format!(
        "{}: {} ✕",
        humanise(name),
        text::clip(&params.all(name).join(", "), 70)
    );
    let url = params.without(name).without("cursor").to_url("/");
    Some(styled_link(url, "chip info", label))
}
