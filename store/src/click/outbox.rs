//! The `outbox` table.

use backtrail_domain::TraceId;
use clickhouse::Row;
use foldhash::HashSet;
use serde::Serialize;

use super::client::{Client, read_id, stored_id};
use crate::clock::now_ns;
use crate::contract::{Channel, Post};
use crate::error::Result;

#[derive(Default, Row, Serialize)]
struct PostRow {
    id: u128,
    name: String,
    is_delivered: u8,
    channel: String,
    number: u64,
    body: String,
}

/// Two nodes that add the same post make one row.
pub(super) fn add(client: &Client, channel: Channel, posts: &[Post]) -> Result<()> {
    if posts.is_empty() {
        return Ok(());
    }
    let ids: Vec<_> = posts.iter().map(|post| post.about).collect();
    let mut statement = client.statement();
    let sql = format!(
        "SELECT id, name FROM outbox WHERE {}",
        statement.id_in(&ids)
    );
    let mut known: HashSet<(u128, String)> = statement.select(&sql)?.into_iter().collect();

    let mut rows = Vec::new();
    for (number, post) in (now_ns()..).zip(posts) {
        let id = stored_id(post.about);
        if known.insert((id, post.name.clone())) {
            rows.push(PostRow {
                id,
                name: post.name.clone(),
                is_delivered: 0,
                channel: channel.as_ref().to_owned(),
                number,
                body: post.body.clone(),
            });
        }
    }
    client.insert("outbox", &rows)
}

pub(super) fn oldest(client: &Client, channel: Channel, limit: usize) -> Result<Vec<Post>> {
    let rows: Vec<(u128, String, String)> = client.statement().select(&format!(
        "SELECT id, name, body FROM outbox FINAL WHERE NOT is_delivered AND channel = '{}'
         ORDER BY number LIMIT {limit}",
        channel.as_ref()
    ))?;
    let post = |(id, name, body)| {
        Ok(Post {
            about: read_id(id)?,
            name,
            body,
        })
    };
    rows.into_iter().map(post).collect()
}

pub(super) fn remove(client: &Client, posts: &[Post]) -> Result<()> {
    mark_delivered(
        client,
        posts
            .iter()
            .map(|post| (stored_id(post.about), post.name.clone())),
    )
}

pub(super) fn remove_about(client: &Client, ids: &[TraceId]) -> Result<()> {
    let mut statement = client.statement();
    let sql = format!(
        "SELECT id, name FROM outbox FINAL WHERE NOT is_delivered AND {}",
        statement.id_in(ids)
    );
    mark_delivered(client, statement.select(&sql)?.into_iter())
}

/// Forgets which posts were delivered about traces that are gone.
pub(super) fn erase_delivered(client: &Client, ids: &[TraceId]) -> Result<()> {
    let mut statement = client.statement();
    // First, or the rows that they replaced would count again.
    statement.drop_replaced_rows("outbox")?;
    let condition = format!("is_delivered AND {}", statement.id_in(ids));
    statement.erase("outbox", &condition)
}

fn mark_delivered(client: &Client, posts: impl Iterator<Item = (u128, String)>) -> Result<()> {
    let rows = posts.map(|(id, name)| PostRow {
        id,
        name,
        is_delivered: 1,
        ..PostRow::default()
    });
    client.insert("outbox", &Vec::from_iter(rows))
}
