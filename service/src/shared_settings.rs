//! The prices, caps and thresholds in force. Nodes that share a store keep them there, so that a
//! run's cost and findings do not depend on the node that it falls to.

use std::sync::Arc;

use backtrail_analysis::Settings;
use backtrail_store::{Peers, Result, Shelf, Store, StoreError};
use parking_lot::RwLock;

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
    store.set_entry(Shelf::Settings, ENTRY, Some(&to_text(settings)))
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

fn to_text(settings: &Settings) -> String {
    toml::to_string(settings).expect("settings are read from TOML")
}
