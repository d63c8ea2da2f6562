//! A filter that takes several values, and suggests them with their counts.
//!
//! Counting takes a query, so a page holds only the chosen values. `pickers.js` fetches the others
//! when the picker is opened.

use backtrail_domain::{Facet, FindingKind, GroupOrder, Label, ORIGINAL, Outcome, RunQuery, text};
use backtrail_service::{Result, Service};
use leptos::prelude::*;

use super::elements::list;
use super::labels::humanise;
use crate::params::Params;

const MAX_SUGGESTIONS: usize = 200;
const MAX_NAME_CHARS: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Picker {
    Of(Facet),
    Labels,
}

impl Picker {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "label" => Some(Self::Labels),
            facet => facet.parse().ok().map(Self::Of),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Of(facet) => facet.into(),
            Self::Labels => "label",
        }
    }

    fn title(self) -> String {
        match self {
            Self::Of(Facet::UserId) => "User".to_owned(),
            Self::Labels => "Pins and notes".to_owned(),
            Self::Of(_) => humanise(self.name()),
        }
    }

    /// The values of a picker that has a fixed set.
    fn fixed_values(self) -> Option<Vec<String>> {
        let values = match self {
            Self::Of(Facet::Outcome) => Outcome::ALL.map(Outcome::as_str).to_vec(),
            Self::Of(Facet::Origin) => vec![ORIGINAL, "replay", "fork"],
            Self::Of(Facet::Finding) => {
                let kinds = FindingKind::all().iter().map(|kind| kind.as_str());
                ["any", "stall", "none"].into_iter().chain(kinds).collect()
            }
            Self::Labels => return Some(Label::ALL.iter().map(ToString::to_string).collect()),
            Self::Of(_) => return None,
        };
        Some(values.into_iter().map(str::to_owned).collect())
    }

    fn label_of(self, value: &str) -> String {
        match (self, value) {
            (Self::Of(Facet::Finding), "any") => "Has one".to_owned(),
            (Self::Of(Facet::Finding), "stall") => "Stalled".to_owned(),
            (Self::Of(Facet::Finding), "none") => "Has none".to_owned(),
            (Self::Labels, "good" | "bad") => format!("Marked {value}"),
            _ if self.fixed_values().is_some() => humanise(value),
            _ => text::excerpt(value, MAX_NAME_CHARS),
        }
    }

    pub(crate) fn view(self, params: &Params) -> AnyView {
        let chosen = params.all(self.name());
        let choice = chosen.split_first().map(|(first, others)| {
            let more = (!others.is_empty()).then(|| format!(" +{}", others.len()));
            view! { <b>{text::excerpt(&self.label_of(first), 24)}{more}</b> }
        });
        let options_url = params
            .without("cursor")
            .with("picker", self.name())
            .to_url("/filters");
        // What is typed narrows the suggestions, and is itself a value if none of them is ticked.
        let search = self.fixed_values().is_none().then(|| {
            view! { <input type="search" name=self.name() placeholder="Find or type one" aria-label=self.title() data-narrows/> }
        });

        view! {
            <details class="picker" class:chosen=!chosen.is_empty() name="picker" data-options=options_url>
                <summary class="button">{self.title()}{choice}</summary>
                <div>
                    {search}
                    <div class="options" role="group" aria-label=format!("{} to show", self.title())>
                        {list(chosen.iter().map(|value| self.option(value, None, params)))}
                    </div>
                    <button class="primary">"Apply"</button>
                </div>
            </details>
        }
        .into_any()
    }

    /// Each value with the number of runs that have it and pass the other filters.
    pub(crate) fn options(self, service: &Service, params: &Params) -> Result<AnyView> {
        let others = params.without(self.name());
        let mut counts = self.counts(service, &others)?;
        for value in params.all(self.name()) {
            if !counts.iter().any(|(known, _)| known == value) {
                counts.push((value.clone(), None));
            }
        }

        let remark = if counts.is_empty() {
            Some("No run has one.")
        } else {
            others
                .run_query()?
                .asks_about_content()
                .then_some("The counts leave text and attributes aside.")
        };
        let options = counts
            .iter()
            .map(|(value, runs)| self.option(value, *runs, params));
        Ok(
            view! { {list(options)}{remark.map(|remark| view! { <p class="muted">{remark}</p> })} }
                .into_any(),
        )
    }

    fn counts(self, service: &Service, others: &Params) -> Result<Vec<(String, Option<u64>)>> {
        let query_of = |params: &Params| params.run_query().map(RunQuery::without_content_filters);
        let mut counts = Vec::new();
        if let Some(values) = self.fixed_values() {
            for value in values {
                let runs = service.count(&query_of(&others.with(self.name(), &value))?)?;
                // Pins, notes and replays are offered even when there are none, so that they can be found.
                if runs > 0 || matches!(self, Self::Labels | Self::Of(Facet::Origin)) {
                    counts.push((value, Some(runs)));
                }
            }
        } else if let Self::Of(facet) = self {
            let groups = service.groups(
                &query_of(others)?,
                facet,
                GroupOrder::MostRuns,
                0..MAX_SUGGESTIONS,
            )?;
            counts.extend(
                groups
                    .into_iter()
                    .map(|group| (group.name, Some(group.tally.runs))),
            );
        }
        Ok(counts)
    }

    fn option(self, value: &str, runs: Option<u64>, params: &Params) -> AnyView {
        let is_chosen = params.all(self.name()).iter().any(|chosen| chosen == value);
        view! {
            <label>
                <input type="checkbox" name=self.name() value=value.to_owned() checked=is_chosen/>
                <span>{self.label_of(value)}</span>
                <span class="muted number">{runs.map(text::number)}</span>
            </label>
        }
        .into_any()
    }
}
