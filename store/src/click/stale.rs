//! The `progress` table, which says what is still to be analysed.
//!
//! A commit marks a stream as written through a block, and a save marks it as analysed through one.
//! The highest mark wins, and of two for the same block that of analysis is the higher. So a stream
//! is stale exactly while its mark is even, in whatever order the rows arrive.
//!
//! Odd marks expire, which keeps the table small. At worst a trace is then analysed once more.

use clickhouse::Row;
use serde::Serialize;

use super::client::read_id;
use super::placements::StreamId;
use super::shared::Shared;
use crate::contract::{Change, Share};
use crate::error::Result;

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
