//! A page's query string. Pages keep their state in it, so it is also written back into links.

use std::convert::Infallible;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use backtrail_domain::RunQuery;
use backtrail_service::Result;
use backtrail_service::query::{self, Paging, Parameter, RunFilter};

/// No value is empty: a form's blank field counts as absent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Params(query::Parameters);

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Infallible;

    async fn from_request_parts(
        request: &mut Parts,
        _: &S,
    ) -> std::result::Result<Self, Infallible> {
        let query_string = request.uri.query().unwrap_or_default();
        Ok(Self(query::parameters(query_string)))
    }
}

impl Params {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.all(name).last().map(String::as_str)
    }

    /// For a parameter that can be repeated.
    pub(crate) fn all(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The value for a form's field, which is blank if the parameter is absent.
    pub(crate) fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default().to_owned()
    }

    /// `expected` says what the parameter takes, for the error.
    pub(crate) fn parsed<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>> {
        Parameter::new(name, self.all(name).last()).parse(expected)
    }

    pub(crate) fn number(&self, name: &str) -> Result<Option<usize>> {
        Parameter::new(name, self.all(name).last()).number()
    }

    /// The filters, order and page of a list of runs.
    pub(crate) fn run_query(&self) -> Result<RunQuery> {
        let filter: RunFilter = query::deserialize(&self.0)?;
        let paging: Paging = query::deserialize(&self.0)?;
        let query = paging.to_query(&filter)?;
        Ok(if self.asks_for_reruns() {
            query
        } else {
            query.originals()
        })
    }

    /// Pages hide replays and forks until then.
    pub(crate) fn asks_for_reruns(&self) -> bool {
        ["origin", "parent", "replays"]
            .iter()
            .any(|name| self.has(name))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A copy with one parameter changed. An empty value removes it.
    pub(crate) fn with(&self, name: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        if value.is_empty() {
            return self.without(name);
        }
        let mut copy = self.clone();
        copy.0.insert(name.to_owned(), vec![value]);
        copy
    }

    /// A copy with one more value for a parameter.
    pub(crate) fn and(&self, name: &str, value: &str) -> Self {
        let mut copy = self.clone();
        copy.0
            .entry(name.to_owned())
            .or_default()
            .push(value.to_owned());
        copy
    }

    pub(crate) fn without(&self, name: &str) -> Self {
        let mut copy = self.clone();
        copy.0.remove(name);
        copy
    }

    /// A copy with only these parameters.
    pub(crate) fn only(&self, names: &[&str]) -> Self {
        let mut copy = self.clone();
        copy.0.retain(|name, _| names.contains(&name.as_str()));
        copy
    }

    /// The URL of `path` with these parameters.
    pub(crate) fn to_url(&self, path: &str) -> String {
        if self.is_empty() {
            return path.to_owned();
        }
        format!("{path}?{}", self.to_query_string())
    }

    pub(crate) fn to_query_string(&self) -> String {
        let pairs = self
            .0
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
        serde_urlencoded::to_string(pairs.collect::<Vec<_>>()).unwrap_or_default()
    }
}
