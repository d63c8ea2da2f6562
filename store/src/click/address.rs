//! Where a ClickHouse server is: `http[s]://[USER[:PASSWORD]@]HOST[:PORT][/DATABASE][?cluster=NAME]`.
//!
//! Invariant: no message and no formatting shows the user or the password. So errors never quote
//! the text, in which a slip could have put them anywhere.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::error::{Result, StoreError};

const DEFAULT_DATABASE: &str = "backtrail";

#[derive(Clone)]
pub struct ClickHouseAddress {
    /// The scheme, the host and the port.
    pub(super) origin: String,
    pub(super) user: Option<String>,
    pub(super) password: Option<String>,
    /// These two are plain names, so they can be written into SQL.
    pub(super) database: String,
    pub(super) cluster: Option<String>,
}

impl FromStr for ClickHouseAddress {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self> {
        let url = Url::parse(text).map_err(|error| invalid(&format!("is not a URL ({error})")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("must name its HTTP interface"));
        }
        if url.fragment().is_some() {
            return Err(invalid("has a #"));
        }

        let database = match url.path().trim_matches('/') {
            "" => DEFAULT_DATABASE,
            name => name,
        };
        let mut cluster = None;
        for (option, value) in url.query_pairs() {
            if option != "cluster" {
                return Err(invalid("takes no option but `cluster`"));
            }
            cluster = Some(value.into_owned());
        }
        if !is_plain_name(database) || !cluster.as_deref().is_none_or(is_plain_name) {
            return Err(invalid(
                "may have only letters, digits, _ and - in its database and cluster",
            ));
        }

        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        Ok(Self {
            origin: url.origin().ascii_serialization(),
            user: Some(decoded(url.username())).filter(|user| !user.is_empty()),
            password: url.password().map(decoded),
            database: database.to_owned(),
            cluster,
        })
    }
}

impl ClickHouseAddress {
    /// For a message of the server's, which may name the user.
    pub(super) fn without_credentials(&self, message: &str) -> String {
        let mut message = message.to_owned();
        for secret in self.password.iter().chain(&self.user) {
            let whole_word = format!(r"\b{{start-half}}{}\b{{end-half}}", regex::escape(secret));
            if !secret.is_empty()
                && let Ok(pattern) = regex::Regex::new(&whole_word)
            {
                message = pattern.replace_all(&message, "***").into_owned();
            }
        }
        message
    }
}

impl fmt::Display for ClickHouseAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.origin, self.database)
    }
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}

fn invalid(fault: &str) -> StoreError {
    StoreError::Unsuitable {
        cause: format!("ClickHouse's address {fault}"),
        hint: "write it as http://USER:PASSWORD@HOST:8123/DATABASE, with a password's punctuation percent-encoded",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_decoded_and_never_shown() {
        let address: ClickHouseAddress = "https://ann:p%40ss@db:8443/traces?cluster=eu-1"
            .parse()
            .unwrap();

        assert_eq!(address.password.as_deref(), Some("p@ss"));
        assert_eq!(address.cluster.as_deref(), Some("eu-1"));
        assert_eq!(address.to_string(), "https://db:8443/traces");
        assert_eq!(
            address.without_credentials("ann: cannot use p@ss"),
            "***: cannot use ***"
        );
    }

    #[test]
    fn a_wrong_address_is_refused_without_being_quoted() {
        for text in [
            "ann:secret@db:8123",
            "tcp://ann:secret@db:9000",
            "http://ann:secret/1@db",
            "http://ann:12/secret@db",
            "http://ann:12#secret@db",
            "http://db?password=secret",
            "http://db?cluster=secret'",
        ] {
            let error = text.parse::<ClickHouseAddress>().err().expect(text);
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
}
