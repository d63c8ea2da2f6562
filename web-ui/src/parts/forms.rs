//! Labelled form controls whose values come from the page's query string.

use backtrail_domain::Facet;
use leptos::prelude::*;

use super::elements::list;
use super::picker::Picker;
use crate::params::Params;

/// One option of a [`select`].
pub(crate) struct Choice {
    value: String,
    label: String,
}

impl Choice {
    pub(crate) fn new(value: &str, label: impl Into<String>) -> Self {
        Self {
            value: value.to_owned(),
            label: label.into(),
        }
    }
}

pub(crate) fn select(
    label: &'static str,
    name: &'static str,
    mut choices: Vec<Choice>,
    params: &Params,
) -> AnyView {
    // A link can set a value that is not on offer, such as an exact time. Listing it keeps it in
    // force when the form is submitted.
    let current = params.text(name);
    if !choices.iter().any(|choice| choice.value == current) {
        choices.push(Choice::new(&current, &current));
    }

    let options = choices.into_iter().map(|Choice { value, label }| {
        let is_selected = value == current;
        view! { <option value=value selected=is_selected>{label}</option> }.into_any()
    });
    view! {
        <label class="field">
            <span>{label}</span>
            <select name=name>{list(options)}</select>
        </label>
    }
    .into_any()
}

pub(crate) fn period_select(params: &Params) -> AnyView {
    let periods = vec![
        Choice::new("", "All time"),
        Choice::new("1h", "Last hour"),
        Choice::new("24h", "Last 24 hours"),
        Choice::new("7d", "Last 7 days"),
        Choice::new("30d", "Last 30 days"),
    ];
    select("Time", "since", periods, params)
}

/// Carries a parameter, if it is set, through the submission of a form that has no control for it.
pub(crate) fn hidden_field(name: &'static str, params: &Params) -> AnyView {
    let field =
        |value: &String| view! { <input type="hidden" name=name value=value.clone()/> }.into_any();
    list(params.all(name).iter().map(field))
}

/// The filters that pages of totals share.
pub(crate) const SCOPE: [&str; 5] = ["since", "agent", "service", "version", "environment"];

/// `own` are the page's further controls.
pub(crate) fn scope_form(action: &'static str, params: &Params, own: Option<AnyView>) -> AnyView {
    let pickers = [
        Facet::Agent,
        Facet::Service,
        Facet::Version,
        Facet::Environment,
    ];
    view! {
        <form class="filters compact" action=action autocomplete="off" data-auto-submit>
            {own}
            {period_select(params)}
            {list(pickers.map(|facet| Picker::Of(facet).view(params)))}
        </form>
    }
    .into_any()
}
