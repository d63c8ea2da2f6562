//! A data folder whose server is one of the nodes that share a ClickHouse database.

use std::fs;
use std::io::ErrorKind as IoErrorKind;
use std::sync::Arc;

use backtrail_store::{ClickHouseAddress, ClickHouseStore, Peers};

use crate::error::{Error, ErrorKind, Result};
use crate::files::create_private_folder;
use crate::service::Service;
use crate::shared_settings;
use crate::workspace::{Findings, Workspace};

/// Marks a node's folder. It holds the database's address, without a user or a password.
const NODE_FILE: &str = "clickhouse.txt";
const SALT_SETTING: &str = "redaction salt";

impl Workspace {
    /// Joins the nodes that share a ClickHouse database. The folder then holds only journals.
    pub fn open_shared(&self, address: &ClickHouseAddress, findings: Findings) -> Result<Service> {
        create_private_folder(&self.folder)?;
        if let Some(server) = self.running_server() {
            return Err(self.held_by(&server));
        }
        let store = ClickHouseStore::open(address)?;
        let redactor = self.redactor_with(&self.shared_salt(&store)?)?;
        let settings = if self.config.is_analysis_given {
            self.config.analysis.clone()
        } else {
            shared_settings::load(&store)?
        };
        self.service_with(Arc::new(store), settings, redactor, findings)
    }

    /// Marks the folder as a node's, and gives the other nodes any prices, caps and thresholds that
    /// its user wrote. Every run is then analysed again, so this waits until the node is sure to start.
    pub fn become_node(&self, address: &ClickHouseAddress, service: &Service) -> Result<()> {
        let path = self.folder.join(NODE_FILE);
        fs::write(&path, address.to_string()).map_err(Error::at(&path))?;
        if self.config.is_analysis_given {
            shared_settings::publish(service.runs.store(), &self.config.analysis)?;
        }
        Ok(())
    }

    /// Makes the folder's own store the one that counts again, if it was a node's.
    pub fn stop_being_node(&self) -> Result<()> {
        let path = self.folder.join(NODE_FILE);
        match fs::remove_file(&path) {
            Ok(()) => tracing::warn!(
                "this was a ClickHouse node, and without --clickhouse it serves its folder's own store"
            ),
            Err(error) if error.kind() == IoErrorKind::NotFound => {}
            Err(error) => return Err(Error::at(&path)(error)),
        }
        Ok(())
    }

    /// A command would otherwise read and change a store that the nodes know nothing of.
    pub(crate) fn check_not_a_stopped_node(&self) -> Result<()> {
        let path = self.folder.join(NODE_FILE);
        let Ok(address) = fs::read_to_string(&path) else {
            return Ok(());
        };
        if self.running_server().is_some() {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            format!(
                "this folder's runs are in ClickHouse, at {address}, and its node is not running"
            ),
            format!(
                "start it, or name another with --url; to use the folder's own store, remove {}",
                path.display()
            ),
        ))
    }

    /// Every node must give a text the same digest, so the first to come lends the store its salt.
    pub(crate) fn shared_salt(&self, peers: &dyn Peers) -> Result<String> {
        Ok(peers.agree_on(SALT_SETTING, &self.salt()?)?)
    }
}
