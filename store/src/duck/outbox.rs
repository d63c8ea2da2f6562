//! The `outbox` table, and the claims that keep a post from being added twice.

use backtrail_domain::TraceId;
use duckdb::{Connection, params};
use foldhash::HashSet;

use super::labels::LabelKind;
use super::sql::{execute, highest, id_in, in_transaction, read_id, select, stored_id};
use crate::contract::{Channel, Post};
use crate::error::{OrFailed, Result};

/// Those of the posts that have not been added before, once each.
pub(super) fn unclaimed<'a>(connection: &Connection, posts: &'a [Post]) -> Result<Vec<&'a Post>> {
    let ids: Vec<_> = posts.iter().map(|post| post.about).collect();
    let sql = format!(
        "SELECT id, name FROM labels WHERE kind = ? AND {}",
        id_in(&ids)
    );
    let claims = select(connection, &sql, [LabelKind::Claim.as_ref()], |row| {
        Ok((read_id(row, 0)?, row.get(1)?))
    })?;

    let mut claimed: HashSet<(TraceId, String)> = claims.into_iter().collect();
    Ok(posts
        .iter()
        .filter(|post| claimed.insert((post.about, post.name.clone())))
        .collect())
}

pub(super) fn add(connection: &Connection, channel: Channel, posts: &[Post]) -> Result<()> {
    let posts = unclaimed(connection, posts)?;
    let first_number = highest(connection, "outbox", "number")? + 1;
    in_transaction(connection, || {
        let mut claims = connection.appender("labels").or_failed()?;
        let mut outbox = connection.appender("outbox").or_failed()?;
        for (number, post) in (first_number..).zip(posts) {
            let id = stored_id(post.about);
            claims
                .append_row(params![id, LabelKind::Claim.as_ref(), post.name, post.name])
                .or_failed()?;
            outbox
                .append_row(params![number, channel.as_ref(), id, post.name, post.body])
                .or_failed()?;
        }
        claims.flush().or_failed()?;
        outbox.flush().or_failed()
    })
}

pub(super) fn oldest(connection: &Connection, channel: Channel, limit: usize) -> Result<Vec<Post>> {
    let sql = format!(
        "SELECT id, name, body FROM outbox WHERE channel = ? ORDER BY number LIMIT {limit}"
    );
    select(connection, &sql, [channel.as_ref()], |row| {
        Ok(Post {
            about: read_id(row, 0)?,
            name: row.get(1)?,
            body: row.get(2)?,
        })
    })
}

pub(super) fn remove(connection: &Connection, posts: &[Post]) -> Result<()> {
    in_transaction(connection, || {
        for post in posts {
            let sql = format!(
                "DELETE FROM outbox WHERE {} AND name = ?",
                id_in(&[post.about])
            );
            connection.execute(&sql, [&post.name]).or_failed()?;
        }
        Ok(())
    })
}

pub(super) fn remove_about(connection: &Connection, ids: &[TraceId]) -> Result<()> {
    execute(
        connection,
        &format!("DELETE FROM outbox WHERE {}", id_in(ids)),
    )
}
