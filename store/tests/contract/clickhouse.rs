//! An empty ClickHouse database for a test: on the server that `BACKTRAIL_TEST_CLICKHOUSE` names,
//! or else on one of its own, which `tests/clickhouse/serve.py` runs.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use backtrail_store::{ClickHouseAddress, ClickHouseStore};
use tempfile::TempDir;
use url::Url;

/// The Python that has the engine, which is installed on first use.
static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let python = in_repository(".venvs/clickhouse/bin/python");
    let import = Command::new(&python).args(["-c", "import chdb"]).output();
    if !import.is_ok_and(|import| import.status.success()) {
        let install = Command::new(in_repository("tests/frameworks/install"))
            .arg("clickhouse")
            .status();
        assert!(
            install.unwrap().success(),
            "`tests/frameworks/install clickhouse` failed"
        );
    }
    python
});

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub(crate) struct Database {
    server: Url,
    name: String,
    engine: Option<(Child, TempDir)>,
}

impl Database {
    pub(crate) fn new() -> Self {
        let name = format!("backtrail_test_{:x}", fastrand::u64(..));
        if let Ok(server) = std::env::var("BACKTRAIL_TEST_CLICKHOUSE") {
            return Self {
                server: server.parse().unwrap(),
                name,
                engine: None,
            };
        }

        let folder = tempfile::tempdir().unwrap();
        let mut engine = Command::new(&*PYTHON)
            .arg(in_repository("tests/clickhouse/serve.py"))
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut port = String::new();
        BufReader::new(engine.stdout.take().unwrap())
            .read_line(&mut port)
            .unwrap();
        let port: u16 = port.trim().parse().expect("the engine did not start");
        Self {
            server: format!("http://127.0.0.1:{port}").parse().unwrap(),
            name,
            engine: Some((engine, folder)),
        }
    }

    pub(crate) fn address(&self) -> ClickHouseAddress {
        let mut url = self.server.clone();
        url.set_path(&self.name);
        url.as_str().parse().unwrap()
    }

    pub(crate) fn node(&self) -> ClickHouseStore {
        ClickHouseStore::open(&self.address()).unwrap()
    }

    /// Goes behind the store's back. `{db}` stands for the database's name.
    pub(crate) fn sql(&self, sql: &str) -> Vec<u8> {
        self.try_sql(sql).unwrap()
    }

    fn try_sql(&self, sql: &str) -> Result<Vec<u8>, ureq::Error> {
        let mut url = self.server.clone();
        url.set_path("");
        url.set_query(None);
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .build()
            .new_agent();
        let mut response = agent
            .post(url.as_str())
            .send(sql.replace("{db}", &self.name))?;
        response.body_mut().read_to_vec()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        match &mut self.engine {
            Some((engine, _folder)) => {
                engine.kill().unwrap();
                engine.wait().unwrap();
            }
            None => {
                let cluster = self.server.query_pairs().next();
                let on_cluster = cluster
                    .map(|(_, name)| format!("ON CLUSTER `{name}`"))
                    .unwrap_or_default();
                // A failure here would hide that of the test.
                let _ = self.try_sql(&format!("DROP DATABASE IF EXISTS {{db}} {on_cluster}"));
            }
        }
    }
}
