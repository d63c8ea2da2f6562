//! A tool call's arguments, checked against the tool's schema.

use backtrail_domain::{Json, json, text};
use backtrail_service::query::{self, RunFilter};
use backtrail_service::{Error, Result};

use super::schema::{FILTERS, Tool};

pub(super) struct Arguments<'a>(&'a Json);

impl<'a> Arguments<'a> {
    /// An argument that was ignored would give a wrong answer that looks right.
    pub(super) fn of(tool: Tool, given: &'a Json) -> Result<Self> {
        let parameters = tool.parameters();
        let mut names = given
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys());
        let Some(unknown) = names.find(|name| parameters.get(name).is_none()) else {
            return Ok(Self(given));
        };
        let known: Vec<_> = parameters
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys().cloned())
            .collect();
        Err(Error::invalid(
            format!("{tool} has no argument {:?}", text::clip(unknown, 60)),
            format!("it takes {}", known.join(", ")),
        ))
    }

    /// Models mix up numbers and strings, so either is taken for the other.
    pub(super) fn text(&self, key: &str) -> Option<String> {
        let value = json::first(self.0, &[key])?;
        Some(json::plain(value).into_owned())
    }

    pub(super) fn required(&self, key: &str) -> Result<String> {
        self.text(key).ok_or_else(|| bad_argument(key))
    }

    pub(super) fn number(&self, key: &str) -> Result<Option<usize>> {
        let number = self.text(key).map(|text| text.parse());
        number.transpose().map_err(|_| bad_argument(key))
    }

    pub(super) fn filter(&self) -> Result<RunFilter> {
        let mut parameters = query::Parameters::new();
        for (name, _) in FILTERS {
            let values = match json::first(self.0, &[name]) {
                Some(Json::Array(values)) => values.as_slice(),
                Some(value) => std::slice::from_ref(value),
                None => continue,
            };
            parameters.insert(
                name.to_owned(),
                values
                    .iter()
                    .map(|value| json::plain(value).into_owned())
                    .collect(),
            );
        }
        let mut filter: RunFilter = query::deserialize(&parameters)?;
        filter.q = self.text("text");
        Ok(filter)
    }
}

pub(super) fn bad_argument(key: &str) -> Error {
    Error::invalid(
        format!("`{key}` is missing or wrong"),
        "see the tool's schema",
    )
}
