//! The prices, caps and thresholds in force. Nodes that share a store keep them there, so that a
//! run's cost and findings do not depend on the node that it falls to.

use std::sync::Arc;

use backtrail_analysis::Settings;
use backtrail_store::{Peers, Result, Shelf, Store, StoreError};
use parking_lot::RwLock;
use toml::{Table, Value};

/// The entry of [`Shelf::Settings`], whose value is TOML as in the configuration.
const ENTRY: &str = "analysis";

/// Its clones see each other's changes.
#[derive(Clone)]
pub(crate) struct CurrentSettings(Arc<RwLock<Arc<Settings>>>);

impl CurrentSettings {
    pub(crate) fn new(settings: Settings) -> Self {
        Self(Arc::new(RwLock::new(Arc::new(settings))))
    }

    pub(crate) fn get(&self) -> Arc<Settings> {
        self.0.read().clone()
    }

    pub(crate) fn set(&self, settings: Settings) {
        *self.0.write() = Arc::new(settings);
    }
}

/// Makes these the settings of every node.
pub(crate) fn publish(store: &dyn Store, settings: &Settings) -> Result<()> {
    let text = to_text(settings);
    let stored = store.entries(Shelf::Settings)?.remove(ENTRY);
    if let Some(replaced) = stored.filter(|stored| *stored != text) {
        tracing::warn!(
            ?replaced,
            "this node's prices, turn caps and detectors replace those that all nodes had"
        );
    }
    store.set_entry(Shelf::Settings, ENTRY, Some(&text))
}

/// The same, unless the nodes have settings already.
pub(crate) fn propose(peers: &dyn Peers, settings: &Settings) -> Result<()> {
    peers.agree_on(ENTRY, &to_text(settings))?;
    Ok(())
}

/// The defaults, if no node has published any.
pub(crate) fn load(store: &dyn Store) -> Result<Settings> {
    let text = store.entries(Shelf::Settings)?.remove(ENTRY);
    toml::from_str(&text.unwrap_or_default()).map_err(|error| StoreError::Unsuitable {
        cause: format!(
            "the nodes' settings are a later version's: {}",
            error.message()
        ),
        hint: "upgrade this node",
    })
}

/// Only what differs from the defaults, so that nodes of other versions can read it too.
fn to_text(settings: &Settings) -> String {
    let to_table =
        |settings: &Settings| Table::try_from(settings).expect("settings are read from TOML");
    let mut table = to_table(settings);
    let defaults = to_table(&Settings::default());
    for (section, value) in &mut table {
        if let Value::Table(keys) = value {
            keys.retain(|key, value| defaults[section].get(key) != Some(value));
        }
    }
    table.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_user_changed_is_stored_and_all_of_it_comes_back() {
        let given = "[prices]\nm = { input = 0.1, output = 2 }\n[detectors]\nattempts = 9";
        let settings: Settings = toml::from_str(given).unwrap();

        let text = to_text(&settings);

        assert!(!text.contains("cycle_rounds"), "{text}");
        let stored: Settings = toml::from_str(&text).unwrap();
        assert_eq!(stored.fingerprint(), settings.fingerprint());
    }
}
