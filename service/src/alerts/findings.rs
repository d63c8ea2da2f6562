//! The webhook's post for each finding.

use std::collections::HashMap;

use backtrail_domain::{LinkKind, Summary};
use backtrail_store::Post;
use serde_json::json;

use super::slack_text;

pub(crate) fn posts_about(run: &Summary) -> Vec<Post> {
    if run
        .parent
        .as_ref()
        .is_some_and(|link| link.kind == LinkKind::Replay)
    {
        return Vec::new();
    }

    // A finding's steps and wording change as its run grows. Its place among the findings of its
    // family does not, so that is what marks it as posted. These names are stored.
    let mut counts = HashMap::new();
    let mut posts = Vec::new();
    for finding in &run.findings {
        let family = if finding.kind.is_stall() {
            "stall"
        } else {
            finding.kind.as_str()
        };
        let place = counts.entry(family).or_insert(0);
        *place += 1;

        let body = json!({
            "text": slack_text(&[format!("{}: {}", run.name, finding.message)]),
            "trace_id": run.trace_id,
            "path": format!("/runs/{}", run.trace_id),
            "agent": run.name,
            "service": run.service,
            "version": run.version,
            "environment": run.environment,
            "user_id": run.user_id,
            "finding": finding,
        });
        posts.push(Post {
            about: run.trace_id,
            name: format!("{family} {place}"),
            body: body.to_string(),
        });
    }
    posts
}
