//! The data folder, and how to reach the runs in it.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backtrail_analysis::Settings;
use backtrail_collector::Redactor;
use backtrail_harness_lite::Harness;
use backtrail_store::{DuckStore, Store, StoreError, UpgradeProgress};
use serde::{Deserialize, Serialize};

use crate::analysed_store::{AnalysedStore, Options};
use crate::client::Client;
use crate::config::Config;
use crate::connection::Connection;
use crate::describe::quoted;
use crate::error::{Error, ErrorKind, Result};
use crate::files::{create_private_folder, open_private_file};
use crate::run_name::{self, RunUrl};
use crate::service::Service;

pub const CONFIG_FILE: &str = "config.toml";
pub(crate) const STORE_FILE: &str = "backtrail.duckdb";
pub(crate) const JOURNALS_FOLDER: &str = "journals";
pub(crate) const SALT_FILE: &str = "salt";
const SERVER_FILE: &str = "server.json";

/// How long to wait for another command to let go of the store.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Workspace {
    pub folder: PathBuf,
    pub config: Config,
    /// Where `config` was read from, for backups.
    pub config_file: Option<PathBuf>,
    /// A server to use in place of the folder's store.
    pub url: Option<String>,
    /// For that server, and for any that a run's URL names.
    pub token: Option<String>,
    /// Is told how far it has got when a store of an earlier format has to be upgraded.
    pub report_upgrade: fn(UpgradeProgress),
}

/// How commands reach the server that holds the folder.
///
/// The server keeps the file locked, so one left by a crash is known to be stale.
#[derive(Serialize, Deserialize)]
pub struct Announcement {
    pub url: String,
    /// Where a browser is to go, which differs from `url` under TLS.
    pub pages: String,
    pub token: Option<String>,
}

/// What becomes of new findings.
#[derive(Clone, Copy, PartialEq)]
pub enum Findings {
    Kept,
    /// They also go into the outbox, for a webhook.
    Posted,
}

/// Who holds the folder's store.
enum Holder {
    Server(Announcement),
    ThisProcess(DuckStore),
}

impl Workspace {
    /// A data folder with the default configuration.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            config: Config::default(),
            config_file: None,
            url: None,
            token: None,
            report_upgrade: |_| {},
        }
    }

    /// The flag with which another command reaches these runs, and a space.
    pub fn flags(&self) -> String {
        match &self.url {
            Some(url) => format!("--url {} ", quoted(url)),
            None => {
                let folder =
                    std::path::absolute(&self.folder).unwrap_or_else(|_| self.folder.clone());
                format!("--data {} ", quoted(&folder.to_string_lossy()))
            }
        }
    }

    /// Connects to the server that the user named, or else to this folder.
    pub fn connect(&self) -> Result<Connection> {
        match &self.url {
            Some(url) => self.connect_to_server(url),
            None => self.connect_to_folder(),
        }
    }

    /// Connects to whoever has this run, and gives its name there. A URL names its own server.
    pub fn locate<'a>(&self, run: &'a str) -> Result<(Connection, &'a str)> {
        if run_name::is_only_a_path(run) {
            return Err(Error::invalid(
                format!("{run:?} is a path, and this needs a run that is stored"),
                "`backtrail import` the file, and name the run by its id",
            ));
        }
        let connection = match RunUrl::parse(run) {
            Some(url) => self.connect_to_server(url.server)?,
            None => self.connect()?,
        };
        Ok((connection, run_name::without_server(run)))
    }

    pub(crate) fn connect_to_folder(&self) -> Result<Connection> {
        self.check_not_a_stopped_node()?;
        match self.wait_for_holder()? {
            Holder::Server(server) => {
                let client = Client::new(&server.url, server.token);
                Ok(Connection::to_server(client, &server.pages))
            }
            Holder::ThisProcess(store) => {
                let service = self.service_over(store, Findings::Kept)?;
                // A server does this in the background. A command has no later.
                service.runs.reanalyse_outdated()?;
                Ok(Connection::local(service))
            }
        }
    }

    fn connect_to_server(&self, url: &str) -> Result<Connection> {
        if !url.starts_with("http://") && !url.starts_with("https://") {
            let cause = format!("{url:?} is not a server's address");
            return Err(Error::invalid(cause, "write it as http://HOST:PORT"));
        }
        let client = Client::new(url, self.token.clone());
        Ok(Connection::to_server(client, url))
    }

    /// Takes the store for a server.
    pub fn open(&self, findings: Findings) -> Result<Service> {
        match self.wait_for_holder()? {
            Holder::ThisProcess(store) => self.service_over(store, findings),
            Holder::Server(server) => Err(self.held_by(&server)),
        }
    }

    pub(crate) fn held_by(&self, server: &Announcement) -> Error {
        let folder = self.folder.display();
        Error::conflict(
            format!("the server at {} holds {folder} already", server.pages),
            "use that one, or give this one another folder with --data",
        )
    }

    fn service_over(&self, store: DuckStore, findings: Findings) -> Result<Service> {
        let settings = self.config.analysis.clone();
        self.service_with(Arc::new(store), settings, self.redactor()?, findings)
    }

    pub(crate) fn service_with(
        &self,
        store: Arc<dyn Store>,
        settings: Settings,
        redactor: Redactor,
        findings: Findings,
    ) -> Result<Service> {
        let options = Options {
            settings,
            redactor,
            has_webhook: findings == Findings::Posted,
        };
        let runs = AnalysedStore::new(store, options)?;
        let mut service = Service::new(runs, self.journals(), self.config.sql);
        service.data_folder = std::path::absolute(&self.folder).ok();
        service.migrate_numbered_notes()?;
        Ok(service)
    }

    fn wait_for_holder(&self) -> Result<Holder> {
        create_private_folder(&self.folder)?;
        let started_at = Instant::now();
        loop {
            if let Some(server) = self.running_server() {
                return Ok(Holder::Server(server));
            }
            match DuckStore::open_reporting(&self.folder.join(STORE_FILE), &self.report_upgrade) {
                Err(StoreError::Locked(_)) if started_at.elapsed() < LOCK_TIMEOUT => {
                    std::thread::sleep(LOCK_RETRY_INTERVAL);
                }
                store => return Ok(Holder::ThisProcess(store?)),
            }
        }
    }

    pub(crate) fn running_server(&self) -> Option<Announcement> {
        let file = File::open(self.folder.join(SERVER_FILE)).ok()?;
        let is_stale = file.try_lock_shared().is_ok();
        if is_stale {
            return None;
        }
        serde_json::from_reader(file).ok()
    }

    /// Sends commands to a server, for as long as the returned file is kept open.
    pub fn announce(&self, announcement: &Announcement) -> Result<File> {
        let path = self.folder.join(SERVER_FILE);
        let file = open_private_file(&path)?;
        file.set_len(0).map_err(Error::at(&path))?;
        file.lock().map_err(Error::at(&path))?;
        serde_json::to_writer(&file, announcement)
            .map_err(|error| Error::at(&path)(error.into()))?;
        Ok(file)
    }

    /// The configured redaction. Whatever writes a recording, to the store or a file, uses this.
    pub(crate) fn redactor(&self) -> Result<Redactor> {
        self.redactor_with(&self.salt()?)
    }

    pub(crate) fn redactor_with(&self, salt: &str) -> Result<Redactor> {
        Redactor::new(&self.config.redaction, salt.as_bytes())
            .map_err(|cause| Error::invalid(cause, "patterns use the syntax of Rust's regex crate"))
    }

    /// The folder's own random salt, made on first use, which keeps digests from being guessed.
    pub(crate) fn salt(&self) -> Result<String> {
        // Tests run where there is no data folder, as in CI, and must not leave one behind.
        if !self.folder.exists() {
            return random_salt();
        }
        let path = self.folder.join(SALT_FILE);
        let mut file = open_private_file(&path)?;
        let mut salt = String::new();
        file.read_to_string(&mut salt).map_err(Error::at(&path))?;
        if !salt.is_empty() {
            return Ok(salt);
        }

        let salt = random_salt()?;
        file.write_all(salt.as_bytes()).map_err(Error::at(&path))?;
        Ok(salt)
    }

    /// The folder's journals, with nowhere to send their spans.
    pub(crate) fn journals(&self) -> Harness {
        Harness::new(self.folder.join(JOURNALS_FOLDER))
    }
}

fn random_salt() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| {
        let hint = "the system gave no random numbers; try again";
        Error::new(ErrorKind::Unavailable, error, hint)
    })?;
    Ok(hex::encode(bytes))
}
