//! Telling the user's address about findings and problems.
//!
//! Invariant: a post is in the store's outbox before the reason for it can be forgotten, and leaves
//! only once the address has taken it. So none is lost, and a crash can at worst repeat one.

mod delivery;
mod findings;
mod problems;

use std::sync::Arc;
use std::thread;

use backtrail_domain::{Json, text};
use backtrail_store::Channel;

use self::delivery::Courier;
pub(crate) use self::delivery::Doorbell;
pub(crate) use self::findings::posts_about;
use crate::error::Result;
use crate::service::Service;

const MAX_LINE_CHARS: usize = 500;

/// Where a server posts.
#[derive(Clone, Default)]
pub struct Addresses {
    /// Gets each finding.
    pub webhook: Option<String>,
    /// Gets problems that are new, regressed or spiking.
    pub alert: Option<String>,
    /// What the links in a post begin with.
    pub pages_url: String,
}

impl Service {
    /// Starts a thread for each address, which ends with the service.
    pub fn start_posting(self: &Arc<Self>, addresses: &Addresses) -> Result<()> {
        if addresses.alert.is_some() {
            problems::start_watching(self)?;
        }
        for (channel, url) in [
            (Channel::Webhook, &addresses.webhook),
            (Channel::Alert, &addresses.alert),
        ] {
            if let Some(url) = url {
                let courier = Courier::new(&self.runs, channel, url, &addresses.pages_url);
                thread::spawn(move || courier.deliver_until_closed());
            }
        }
        Ok(())
    }
}

/// A post's `text`. Slack takes `<…>` for a link or a mention, so a trace's own are escaped.
fn slack_text(lines: &[String]) -> Json {
    let lines: Vec<_> = lines
        .iter()
        .map(|line| text::excerpt(line, MAX_LINE_CHARS))
        .collect();
    lines
        .join("\n")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .into()
}
