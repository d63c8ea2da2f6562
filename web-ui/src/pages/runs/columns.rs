//! The columns of the list that the reader can choose.

use backtrail_domain::{SortKey, Summary, text};
use leptos::prelude::*;

use crate::params::Params;
use crate::parts::elements::list;
use crate::parts::labels;

const MAX_NAME_CHARS: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Column {
    Findings,
    Version,
    Environment,
    User,
    Model,
    Service,
    Turns,
    Tokens,
    Cost,
    Duration,
    Started,
}

impl Column {
    const ALL: [Self; 11] = [
        Self::Findings,
        Self::Version,
        Self::Environment,
        Self::User,
        Self::Model,
        Self::Service,
        Self::Turns,
        Self::Tokens,
        Self::Cost,
        Self::Duration,
        Self::Started,
    ];
    const DEFAULT: [Self; 7] = [
        Self::Findings,
        Self::Version,
        Self::Turns,
        Self::Tokens,
        Self::Cost,
        Self::Duration,
        Self::Started,
    ];

    pub(super) fn chosen(params: &Params) -> Vec<Self> {
        let names = params.all("column");
        if names.is_empty() {
            return Self::DEFAULT.to_vec();
        }
        Self::ALL
            .into_iter()
            .filter(|column| names.contains(&column.name()))
            .collect()
    }

    pub(super) fn chooser(params: &Params) -> AnyView {
        let chosen = Self::chosen(params);
        let options = Self::ALL.map(|column| {
            view! {
                <label>
                    <input type="checkbox" name="column" value=column.name() checked=chosen.contains(&column)/>
                    <span>{column.label()}</span>
                </label>
            }
            .into_any()
        });
        // The script leaves the default columns out of the URL.
        let default_names = Self::DEFAULT.map(Self::name).join(" ");
        view! {
            <details class="picker at-end" name="picker" data-default-columns=default_names>
                <summary class="button">"Columns"</summary>
                <div>
                    <div class="options" role="group" aria-label="Columns to show">{list(options)}</div>
                    <button class="primary">"Apply"</button>
                </div>
            </details>
        }
        .into_any()
    }

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Findings => "Findings",
            Self::Version => "Version",
            Self::Environment => "Environment",
            Self::User => "User",
            Self::Model => "Model",
            Self::Service => "Service",
            Self::Turns => "Turns",
            Self::Tokens => "Tokens",
            Self::Cost => "Cost",
            Self::Duration => "Duration",
            Self::Started => "Started",
        }
    }

    /// In URLs, and as the class of its cells.
    fn name(self) -> String {
        self.label().to_lowercase()
    }

    pub(super) fn class(self) -> String {
        let alignment = if self.sort_key().is_some() {
            "number"
        } else {
            "words"
        };
        format!("{alignment} of-{}", self.name())
    }

    pub(super) fn sort_key(self) -> Option<SortKey> {
        match self {
            Self::Turns => Some(SortKey::Turns),
            Self::Tokens => Some(SortKey::Tokens),
            Self::Cost => Some(SortKey::Cost),
            Self::Duration => Some(SortKey::Duration),
            Self::Started => Some(SortKey::Start),
            _ => None,
        }
    }

    pub(super) fn cell(self, run: &Summary) -> AnyView {
        let name = |name: &Option<String>| {
            text::excerpt(name.as_deref().unwrap_or_default(), MAX_NAME_CHARS).into_any()
        };
        let content = match self {
            Self::Findings => labels::finding_chips(run),
            Self::Version => name(&run.version),
            Self::Environment => name(&run.environment),
            Self::User => name(&run.user_id),
            Self::Model => name(&Some(run.models.join(", "))),
            Self::Service => name(&run.service),
            Self::Turns => labels::turn_gauge(run),
            Self::Tokens => run.tokens().into_any(),
            Self::Cost => run.cost().into_any(),
            Self::Duration => labels::run_duration(run).into_any(),
            Self::Started => labels::time(run.start_unix_ms),
        };
        view! { <td class=self.class()>{content}</td> }.into_any()
    }
}
