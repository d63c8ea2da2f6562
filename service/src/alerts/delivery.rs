//! Takes posts from the outbox to an address, however long that is away.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use backtrail_domain::{Json, TraceId, json};
use backtrail_store::{Channel, Post, StoreError};
use parking_lot::{Condvar, Mutex};
use ureq::http::{StatusCode, header};

use crate::analysed_store::AnalysedStore;

const TIMEOUT: Duration = Duration::from_secs(10);
const POSTS_PER_READ: usize = 100;
/// Another server may have left posts, for which no bell rings here.
const IDLE_TIME: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(8);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// A post whose body was refused waits this long, so that it holds no other up.
const REFUSAL_PAUSE: Duration = Duration::from_secs(600);
const MAX_SET_ASIDE: usize = 1000;

/// Wakes the couriers when there may be new posts.
#[derive(Default)]
pub(crate) struct Doorbell {
    rings: Mutex<u64>,
    rung: Condvar,
}

impl Doorbell {
    pub(crate) fn ring(&self) {
        *self.rings.lock() += 1;
        self.rung.notify_all();
    }

    /// Waits until it has rung more than `heard` times, or for a while. Returns how often it has.
    fn wait(&self, heard: u64) -> u64 {
        let mut rings = self.rings.lock();
        self.rung
            .wait_while_for(&mut rings, |rings| *rings == heard, IDLE_TIME);
        *rings
    }
}

pub(super) struct Courier {
    runs: Weak<AnalysedStore>,
    doorbell: Arc<Doorbell>,
    channel: Channel,
    agent: ureq::Agent,
    url: String,
    pages_url: String,
    set_aside: HashSet<(TraceId, String)>,
    set_aside_at: Instant,
}

enum Failure {
    /// The address did not like this post.
    Refused(StatusCode),
    /// It takes no post at present.
    Away {
        cause: String,
        retry_after: Option<Duration>,
    },
    Store(StoreError),
}

impl Courier {
    pub(super) fn new(
        runs: &Arc<AnalysedStore>,
        channel: Channel,
        url: &str,
        pages_url: &str,
    ) -> Self {
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .max_redirects(0)
            .http_status_as_error(false)
            .build();
        Self {
            runs: Arc::downgrade(runs),
            doorbell: runs.doorbell.clone(),
            channel,
            agent: config.new_agent(),
            url: url.to_owned(),
            pages_url: pages_url.trim_end_matches('/').to_owned(),
            set_aside: HashSet::new(),
            set_aside_at: Instant::now(),
        }
    }

    pub(super) fn deliver_until_closed(mut self) {
        let mut rings = 0;
        let mut pause = FIRST_PAUSE;
        loop {
            let (cause, retry_after) = match self.deliver_some() {
                Ok(taken) => {
                    pause = FIRST_PAUSE;
                    if taken == 0 {
                        rings = self.doorbell.wait(rings);
                    }
                    continue;
                }
                Err(Failure::Store(StoreError::Closed)) => return,
                Err(Failure::Store(error)) => (error.to_string(), None),
                Err(Failure::Refused(status)) => (format!("it answered {status}"), None),
                Err(Failure::Away { cause, retry_after }) => (cause, retry_after),
            };

            // Once for an outage, and not for each try.
            if pause == FIRST_PAUSE {
                tracing::warn!(
                    to = self.channel.as_ref(),
                    cause,
                    "posts wait in the outbox until they are taken"
                );
            }
            thread::sleep(
                retry_after.map_or(pause, |asked| asked.clamp(FIRST_PAUSE, MAX_RETRY_AFTER)),
            );
            pause = (pause * 2).min(MAX_PAUSE);
        }
    }

    /// Returns how many posts it took up.
    fn deliver_some(&mut self) -> Result<usize, Failure> {
        let runs = self
            .runs
            .upgrade()
            .ok_or(Failure::Store(StoreError::Closed))?;
        if !self.has_turn(&runs)? {
            return Ok(0);
        }
        if self.set_aside_at.elapsed() > REFUSAL_PAUSE {
            self.set_aside.clear();
            self.set_aside_at = Instant::now();
        }
        let limit = POSTS_PER_READ + self.set_aside.len();
        let mut posts = runs
            .store()
            .outbox(self.channel, limit)
            .map_err(Failure::Store)?;
        posts.retain(|post| !self.set_aside.contains(&(post.about, post.name.clone())));

        for post in &posts {
            // A slow address can make these outlast this node's turn.
            if !self.has_turn(&runs)? {
                return Ok(0);
            }
            match self.send(post) {
                Ok(()) => runs
                    .store()
                    .mark_delivered(self.channel, std::slice::from_ref(post))
                    .map_err(Failure::Store)?,
                Err(Failure::Refused(status)) if self.set_aside.len() < MAX_SET_ASIDE => {
                    tracing::warn!(to = self.channel.as_ref(), %status, "a post was refused, and will be offered again later");
                    self.set_aside.insert((post.about, post.name.clone()));
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(posts.len())
    }

    /// Of the nodes that share a store, one delivers at a time.
    fn has_turn(&self, runs: &AnalysedStore) -> Result<bool, Failure> {
        match runs.store().peers() {
            Some(peers) => peers.is_courier(self.channel).map_err(Failure::Store),
            None => Ok(true),
        }
    }

    fn send(&self, post: &Post) -> Result<(), Failure> {
        let mut response = self
            .agent
            .post(&self.url)
            .send_json(self.body_of(post))
            .map_err(|error| {
                // The address is a secret, as Slack's is.
                let cause = error.to_string().replace(&self.url, "the address");
                Failure::Away {
                    cause,
                    retry_after: None,
                }
            })?;
        // A connection is used again only once its answer has been read.
        let _ = response.body_mut().read_to_vec();

        match response.status() {
            status if status.is_success() => Ok(()),
            status @ (StatusCode::BAD_REQUEST
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNPROCESSABLE_ENTITY) => Err(Failure::Refused(status)),
            status => {
                let asked = response.headers().get(header::RETRY_AFTER);
                let seconds = asked.and_then(|value| value.to_str().ok()?.parse().ok());
                Err(Failure::Away {
                    cause: format!("it answered {status}"),
                    retry_after: seconds.map(Duration::from_secs),
                })
            }
        }
    }

    /// The link is added now, since the server's address may have changed while the post waited.
    fn body_of(&self, post: &Post) -> Json {
        let mut body = json::decode(&post.body);
        let url = format!("{}{}", self.pages_url, json::plain(&body["path"]));
        body["text"] = format!("{}\n{url}", json::plain(&body["text"])).into();
        body["url"] = url.into();
        body["id"] = TraceId::derive(&[&post.about.to_string(), &post.name])
            .to_string()
            .into();
        body
    }
}
