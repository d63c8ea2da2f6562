//! Blocking calls to ClickHouse, each with a time limit.
//!
//! Invariant: only numbers and our own constants are written into SQL. Text goes as parameters.
//! Rows are read and written by position, so a row's fields must have its columns' order and types.

use std::error::Error;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use backtrail_domain::TraceId;
use clickhouse::query::Query;
use clickhouse::{RowOwned, RowRead, RowWrite};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use super::address::ClickHouseAddress;
use crate::error::{Result, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(60);
const MUTATION_TIMEOUT: Duration = Duration::from_secs(3600);
/// Below the time after which a server closes an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// A server takes parameters of up to 128 KB, and an id has up to 39 digits.
const NUMBERS_PER_PARAMETER: usize = 3000;

const SETTINGS: [(&str, &str); 5] = [
    // We batch inserts ourselves, and the server's own batching would only add its delay.
    ("async_insert", "0"),
    // All the rows of one key are in one partition.
    ("do_not_merge_across_partitions_select_final", "1"),
    // One insert may be about runs of any number of days.
    ("max_partitions_per_insert_block", "0"),
    ("mutations_sync", "1"),
    // We rely on a merge that we asked for having been made.
    ("optimize_throw_if_noop", "1"),
];

/// It is never dropped, since a store may be let go of on a thread that must not block.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("clickhouse")
        .enable_all()
        .build()
        .expect("a thread can be started")
});

pub(super) struct Client {
    inner: clickhouse::Client,
    address: ClickHouseAddress,
    /// The time limit of a call, unless it is a mutation.
    timeout: Duration,
    is_closed: Arc<AtomicBool>,
    /// Whether the server is taken to hang. Calls then fail at once, those under way included.
    hangs: watch::Sender<bool>,
}

impl Client {
    /// Its statements are about no database, so that one can be made.
    pub(super) fn to_server(address: &ClickHouseAddress) -> Result<Self> {
        let mut inner = connect(address)?
            .with_url(&address.origin)
            .with_validation(false);
        if let Some(user) = &address.user {
            inner = inner.with_user(user);
        }
        if let Some(password) = &address.password {
            inner = inner.with_password(password);
        }
        for (name, value) in SETTINGS {
            inner.set_setting(name, value);
        }
        if address.cluster.is_some() {
            // An insert is then acknowledged once most replicas have it.
            inner.set_setting("insert_quorum", "auto");
        } else {
            // ClickHouse Cloud has replicas without being asked, and a read may reach any of them.
            inner.set_setting("select_sequential_consistency", "1");
        }
        Ok(Self {
            inner,
            address: address.clone(),
            timeout: TIMEOUT,
            is_closed: Arc::default(),
            hangs: watch::Sender::new(false),
        })
    }

    pub(super) fn into_database(mut self) -> Self {
        self.inner = self.inner.with_database(&self.address.database);
        self
    }

    /// For finding out whether the server hangs. Its calls go on while this client's are given up.
    pub(super) fn probe(&self, timeout: Duration) -> Self {
        Self {
            inner: self.inner.clone(),
            address: self.address.clone(),
            timeout,
            is_closed: self.is_closed.clone(),
            hangs: watch::Sender::new(false),
        }
    }

    pub(super) fn set_hanging(&self, hangs: bool) {
        self.hangs.send_replace(hangs);
    }

    pub(super) fn check_not_hanging(&self) -> Result<()> {
        if *self.hangs.borrow() {
            return Err(StoreError::Unanswered);
        }
        Ok(())
    }

    pub(super) fn is_replicated(&self) -> bool {
        self.address.cluster.is_some()
    }

    /// By the server's clock, which all nodes share.
    pub(super) fn now_ns(&self) -> Result<u64> {
        self.statement()
            .select_one("SELECT toUInt64(toUnixTimestamp64Nano(now64(9)))")
    }

    pub(super) fn statement(&self) -> Statement<'_> {
        Statement {
            client: self,
            parameters: Vec::new(),
        }
    }

    /// One request, and so one part for each partition that the rows are in.
    pub(super) fn insert<T: RowOwned + RowWrite>(&self, table: &str, rows: &[T]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.wait(self.timeout, async {
            let mut insert = self.inner.insert::<T>(table).await?;
            for row in rows {
                insert.write(row).await?;
            }
            insert.end().await
        })
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
    }

    pub(super) fn check_open(&self) -> Result<()> {
        if self.is_closed.load(Ordering::SeqCst) {
            return Err(StoreError::Closed);
        }
        Ok(())
    }

    fn wait<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = clickhouse::error::Result<T>>,
    ) -> Result<T> {
        self.check_open()?;
        self.check_not_hanging()?;
        let mut hangs = self.hangs.subscribe();
        RUNTIME.block_on(async {
            tokio::select! {
                biased;
                answer = call => answer.map_err(|error| self.explain(&error)),
                () = tokio::time::sleep(limit) => Err(StoreError::Unanswered),
                _ = hangs.wait_for(|hangs| *hangs) => Err(StoreError::Unanswered),
            }
        })
    }

    fn explain(&self, error: &clickhouse::error::Error) -> StoreError {
        // The outer errors say only that there was one.
        let mut cause: &dyn Error = error;
        while let Some(inner) = cause.source() {
            cause = inner;
        }
        let cause = self.address.without_credentials(&cause.to_string());
        StoreError::Remote(format!("{}: {cause}", self.address.origin))
    }
}

/// Gathers parameters while a statement is put together, and then runs it.
#[derive(Clone)]
pub(super) struct Statement<'a> {
    client: &'a Client,
    parameters: Vec<String>,
}

impl Statement<'_> {
    /// SQL that stands for this text.
    pub(super) fn text(&mut self, text: &str) -> String {
        self.parameter("String", text.to_owned())
    }

    /// A condition that `expression` is one of these keys, or numbers of blocks.
    pub(super) fn is_in(&mut self, expression: &str, numbers: &[u64]) -> String {
        self.is_among(expression, "Array(UInt64)", numbers)
    }

    /// A condition that the `id` column is one of these.
    pub(super) fn id_in(&mut self, ids: &[TraceId]) -> String {
        let numbers: Vec<_> = ids.iter().map(|id| stored_id(*id)).collect();
        self.is_among("id", "Array(UInt128)", &numbers)
    }

    pub(super) fn select<T: RowOwned + RowRead>(&self, sql: &str) -> Result<Vec<T>> {
        self.client
            .wait(self.client.timeout, self.query(sql).fetch_all())
    }

    /// For a query that always has one row.
    pub(super) fn select_one<T: RowOwned + RowRead>(&self, sql: &str) -> Result<T> {
        let row = self.select(sql)?.pop();
        row.ok_or_else(|| StoreError::Remote("its answer was cut short".to_owned()))
    }

    /// For a query whose only column is a trace's id.
    pub(super) fn select_ids(&self, sql: &str) -> Result<Vec<TraceId>> {
        self.select(sql)?.into_iter().map(read_id).collect()
    }

    /// Visits the rows as they arrive, so that a large result is never in memory at once.
    pub(super) fn for_each_row<T: RowOwned + RowRead>(
        &self,
        sql: &str,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut rows = self
            .client
            .wait(self.client.timeout, async { self.query(sql).fetch::<T>() })?;
        while let Some(row) = self.client.wait(self.client.timeout, rows.next())? {
            visit(row)?;
        }
        Ok(())
    }

    pub(super) fn execute(&self, sql: &str) -> Result<()> {
        self.client
            .wait(self.client.timeout, self.query(sql).execute())
    }

    /// Rewrites the parts that hold such rows, and waits for that.
    pub(super) fn erase(&self, table: &str, condition: &str) -> Result<()> {
        self.mutate(&format!("ALTER TABLE {table} DELETE WHERE {condition}"))
    }

    pub(super) fn drop_partition(&self, table: &str, partition: u64) -> Result<()> {
        // By default a server refuses to drop more than 50 GB.
        self.mutate(&format!(
            "ALTER TABLE {table} DROP PARTITION {partition} SETTINGS max_partition_size_to_drop = 0"
        ))
    }

    /// Merges a small table, which takes the rows that were replaced off the disk.
    pub(super) fn drop_replaced_rows(&self, table: &str) -> Result<()> {
        self.mutate(&format!("OPTIMIZE TABLE {table} FINAL"))
    }

    fn mutate(&self, sql: &str) -> Result<()> {
        self.client
            .wait(MUTATION_TIMEOUT, self.query(sql).execute())
    }

    fn is_among(&mut self, expression: &str, kind: &str, numbers: &[impl Display]) -> String {
        let mut choices = Vec::new();
        for group in numbers.chunks(NUMBERS_PER_PARAMETER) {
            let digits: Vec<_> = group.iter().map(ToString::to_string).collect();
            let list = self.parameter(kind, format!("[{}]", digits.join(",")));
            choices.push(format!("{expression} IN {list}"));
        }
        any_of(&choices)
    }

    fn parameter(&mut self, kind: &str, value: String) -> String {
        self.parameters.push(value);
        format!("{{p{}:{kind}}}", self.parameters.len())
    }

    fn query(&self, sql: &str) -> Query {
        let mut query = self.client.inner.query_raw(sql);
        for (number, value) in (1..).zip(&self.parameters) {
            query = query.param(&format!("p{number}"), value);
        }
        query
    }
}

pub(super) fn any_of(conditions: &[String]) -> String {
    if conditions.is_empty() {
        return "false".to_owned();
    }
    format!("({})", conditions.join(" OR "))
}

pub(super) fn stored_id(id: TraceId) -> u128 {
    u128::from_be_bytes(id.to_bytes())
}

pub(super) fn read_id(stored: u128) -> Result<TraceId> {
    TraceId::from_bytes(&stored.to_be_bytes()).map_err(|_| StoreError::Damaged)
}

/// The crate's own connector has no time limit, and panics on a machine with no certificates.
fn connect(address: &ClickHouseAddress) -> Result<clickhouse::Client> {
    let mut connector = HttpConnector::new();
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_nodelay(true);
    let mut builder = HttpClient::builder(TokioExecutor::new());
    builder.pool_idle_timeout(IDLE_TIMEOUT);
    if address.origin.starts_with("http://") {
        return Ok(clickhouse::Client::with_http_client(
            builder.build(connector),
        ));
    }

    connector.enforce_http(false);
    let tls = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(aws_lc_rs::default_provider())
        .map_err(|error| StoreError::Unsuitable {
            cause: format!("no certificate authority is trusted here: {error}"),
            hint: "install the system's certificates, or name a file of them in SSL_CERT_FILE",
        })?;
    let connector = tls.https_only().enable_http1().wrap_connector(connector);
    Ok(clickhouse::Client::with_http_client(
        builder.build(connector),
    ))
}
