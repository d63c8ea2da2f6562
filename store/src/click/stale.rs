//! The `progress` table, which says what is still to be analysed.
//!
//! A commit marks a stream as written through a block, and a save marks it as analysed through one.
//! The highest mark wins, and of two for the same block that of analysis is the higher. So a stream
//! is stale exactly while its mark is even, in whatever order the rows arrive.
//!
//! Old odd marks are erased, which keeps the table small.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use clickhouse::Row;
use serde::Serialize;

use super::client::{Client, read_id};
use super::placements::StreamId;
use super::shared::Shared;
use crate::contract::{Change, Share};
use crate::error::{OrFailed, Result, StoreError};

const TIDY_INTERVAL: Duration = Duration::from_secs(20);
/// Until then, other nodes may need an odd mark for their news.
const MIN_AGE_TO_ERASE_MS: u64 = 30_000;

#[derive(Row, Serialize)]
pub(super) struct Mark {
    id: u128,
    key: u64,
    mark: u64,
    node: u64,
}

impl Shared {
    pub(super) fn written(&self, stream: StreamId, block: u64) -> Mark {
        self.mark(stream, 2 * block)
    }

    pub(super) fn analysed(&self, stream: StreamId, block: u64) -> Mark {
        self.mark(stream, 2 * block + 1)
    }

    /// Nothing that is written to a deleted stream needs analysis.
    pub(super) fn given_up(&self, stream: StreamId) -> Mark {
        self.mark(stream, u64::MAX)
    }

    pub(super) fn insert_marks(&self, marks: &[Mark]) -> Result<()> {
        self.client.insert("progress", marks)
    }

    pub(super) fn stale(&self, share: Share) -> Result<Vec<Change>> {
        let of_share = match share {
            Share::ThisNode => self.nodes.own_share()?,
            Share::AllNodes => "true".to_owned(),
        };
        let rows: Vec<(u128, u64, u64)> = self.client.statement().select(&format!(
            "SELECT id, intDiv(min(mark), 2), intDiv(max(mark), 2) FROM progress FINAL
             WHERE mark % 2 = 0 AND {of_share} GROUP BY id"
        ))?;
        let change = |(id, first, last)| {
            Ok(Change {
                trace_id: read_id(id)?,
                first,
                last,
            })
        };
        rows.into_iter().map(change).collect()
    }

    fn mark(&self, stream: StreamId, mark: u64) -> Mark {
        Mark {
            id: stream.id,
            key: stream.key,
            mark,
            node: self.nodes.id,
        }
    }
}

/// Tidies until the store is dropped or closed, whenever this is the oldest node.
pub(super) fn start_tidying(shared: &Arc<Shared>) -> Result<()> {
    let shared = Arc::downgrade(shared);
    thread::Builder::new()
        .name("store-tidy".to_owned())
        .spawn(move || keep_tidying(&shared))
        .or_failed()?;
    Ok(())
}

fn keep_tidying(shared: &Weak<Shared>) {
    loop {
        thread::sleep(TIDY_INTERVAL);
        let Some(shared) = shared.upgrade() else {
            return;
        };
        if !shared.nodes.is_oldest() {
            continue;
        }
        match erase_old_marks(&shared.client) {
            Ok(()) => {}
            Err(StoreError::Closed) => return,
            Err(error) => tracing::warn!(%error, "old marks of analysis are kept for now"),
        }
    }
}

/// A time to live would not do. It can erase an odd mark before that has been merged with the even
/// one that it replaces, and the stream would then be stale again.
fn erase_old_marks(client: &Client) -> Result<()> {
    let statement = client.statement();
    let before_ms: i64 = statement.select_one(&format!(
        "SELECT toInt64(toUnixTimestamp64Milli(now64(3)) - {MIN_AGE_TO_ERASE_MS})"
    ))?;
    let is_old = format!("mark % 2 = 1 AND toUnixTimestamp64Milli(at) < {before_ms}");
    let count: u64 =
        statement.select_one(&format!("SELECT count() FROM progress WHERE {is_old}"))?;
    if count == 0 {
        return Ok(());
    }
    statement.drop_replaced_rows("progress")?;
    statement.erase("progress", &is_old)
}
