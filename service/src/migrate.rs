//! Copies a data folder's store to ClickHouse, and leaves the folder's as it is.

use backtrail_store::{ClickHouseAddress, ClickHouseStore, CopyProgress, Write, copy_store};

use crate::error::{Error, Result};
use crate::shared_settings;
use crate::workspace::{Findings, STORE_FILE, Workspace};

pub struct Migration {
    pub copied: CopyProgress,
    pub salts: Salts,
}

/// Whether a redacted text has the same digest in the copied runs as in those that nodes store.
#[derive(Clone, Copy, PartialEq)]
pub enum Salts {
    Same,
    Different,
}

impl Workspace {
    /// After an interruption, another call goes on where this one stopped.
    pub fn migrate(
        &self,
        address: &ClickHouseAddress,
        report: &dyn Fn(CopyProgress),
    ) -> Result<Migration> {
        self.check_can_migrate()?;
        let target = ClickHouseStore::open(address)?;
        let salts = if self.shared_salt(&target)? == self.salt()? {
            Salts::Same
        } else {
            Salts::Different
        };

        if self.config.is_analysis_given {
            shared_settings::propose(&target, &self.config.analysis)?;
        }

        let source = self.open(Findings::Kept)?;
        source.runs.analyse_all()?;
        let analyser = self.config.analysis.fingerprint();
        let copied = copy_store(source.runs.store(), &target, &analyser, report)?;

        source.close()?;
        target.close()?;
        Ok(Migration { copied, salts })
    }

    fn check_can_migrate(&self) -> Result<()> {
        let folder = self.folder.display();
        if self.url.is_some() {
            return Err(Error::invalid(
                "only a data folder can be migrated, and not a server named by its URL",
                "run this on the server's machine, without --url and BACKTRAIL_URL",
            ));
        }
        if !self.folder.join(STORE_FILE).exists() {
            return Err(Error::not_found(
                format!("{folder} holds no store"),
                "check --data and BACKTRAIL_DATA",
            ));
        }
        if let Some(server) = self.running_server() {
            return Err(Error::conflict(
                format!("the server at {} holds {folder}", server.pages),
                "stop it first, or migrate a copy that `backtrail backup` has made",
            ));
        }
        Ok(())
    }
}
