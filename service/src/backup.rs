//! Copies a data folder, even while a server holds it, and fills a new one from such a copy.
//!
//! The database gets its real name last, so a copy that broke off is never taken for a whole one.

use std::fs;
use std::path::Path;

use backtrail_store::{DuckStore, Read, StoreError, Write};

use crate::error::{Error, Result};
use crate::files::{copy_privately, create_private_folder, require_empty};
use crate::workspace::{CONFIG_FILE, JOURNALS_FOLDER, SALT_FILE, STORE_FILE, Workspace};

const PARTIAL_STORE_FILE: &str = "partial.duckdb";

impl Workspace {
    /// Backs up into a new folder, and counts the runs. Of a server named by its URL, only the
    /// store can be copied.
    pub fn back_up(&self, backup: &Path) -> Result<usize> {
        require_empty(backup, "name a new folder")?;
        let is_local = self.url.is_none();
        // A node's runs are not in its folder.
        let has_runs =
            self.has(STORE_FILE) || self.has(JOURNALS_FOLDER) || self.running_server().is_some();
        if is_local && !has_runs {
            let cause = format!("{} holds no store", self.folder.display());
            return Err(Error::not_found(cause, "check --data and BACKTRAIL_DATA"));
        }

        let connection = self.connect()?;
        create_private_folder(backup)?;
        // Journals first, so that all they count as sent is in the copy of the store.
        if is_local {
            copy_companions(&self.folder, self.config_file.as_deref(), backup)?;
        }

        let partial = backup.join(PARTIAL_STORE_FILE);
        connection.copy_store(None, &partial)?;
        let runs = count_runs(&partial)?;
        fs::rename(&partial, backup.join(STORE_FILE)).map_err(Error::at(&partial))?;
        Ok(runs)
    }

    /// Fills this folder, which must be unused, from a backup, and counts the runs.
    pub fn restore(&self, backup: &Path) -> Result<usize> {
        let source = backup.join(STORE_FILE);
        if !source.is_file() {
            return Err(Error::not_found(
                format!("{} holds no backup", backup.display()),
                "name the folder that `backtrail backup` wrote",
            ));
        }
        if !self.is_unused() {
            return Err(Error::conflict(
                format!("{} holds a store already", self.folder.display()),
                "restore into a new folder with --data, or move this one away",
            ));
        }

        create_private_folder(&self.folder)?;
        let partial = self.folder.join(PARTIAL_STORE_FILE);
        copy_privately(&source, &partial)?;
        let runs = count_runs(&partial).map_err(|error| {
            let _ = fs::remove_file(&partial);
            unusable_backup(&source, error)
        })?;

        copy_companions(backup, Some(&backup.join(CONFIG_FILE)), &self.folder)?;
        let target = self.folder.join(STORE_FILE);
        fs::rename(&partial, &target).map_err(Error::at(&target))?;
        Ok(runs)
    }

    fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    fn is_unused(&self) -> bool {
        if self.has(JOURNALS_FOLDER) {
            return false;
        }
        if !self.has(STORE_FILE) {
            return true;
        }
        // Merely listing the runs of a new folder makes an empty store.
        let Ok(store) = DuckStore::open(&self.folder.join(STORE_FILE)) else {
            return false;
        };
        store.version() == 0 && store.close().is_ok()
    }
}

/// Opening a copy is also the check that it is whole.
fn count_runs(database: &Path) -> backtrail_store::Result<usize> {
    let store = DuckStore::open(database)?;
    let runs = store.stats()?.runs;
    store.close()?;
    Ok(runs as usize)
}

fn unusable_backup(database: &Path, error: StoreError) -> Error {
    match error {
        StoreError::Newer { .. } => error.into(),
        _ => Error::invalid(
            format!("{} is damaged: {error}", database.display()),
            "use another backup; nothing was restored",
        ),
    }
}

/// Copies what belongs beside a store. A configuration that `to` has already is kept.
fn copy_companions(from: &Path, config_file: Option<&Path>, to: &Path) -> Result<()> {
    for name in [JOURNALS_FOLDER, SALT_FILE] {
        copy_privately(&from.join(name), &to.join(name))?;
    }
    let target = to.join(CONFIG_FILE);
    if let Some(config_file) = config_file
        && !target.exists()
    {
        copy_privately(config_file, &target)?;
    }
    Ok(())
}
