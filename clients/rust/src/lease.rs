//! What `XGET` and `LEASE` answer, with each lease in a guard that gives it back.

use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, ErrorKind, RedisResult, Value};

use crate::Options;
use crate::options::keyed;
use crate::server::Server;
use crate::tags::Tags;

/// Stands for "not found" on a server that has no `XSETNIL`. All three libraries know it.
pub(crate) const NOT_FOUND: &[u8] = b"\0herdless:not-found";

/// Answers all waiters at once, drops the old value, and is over before the next caller comes.
pub(crate) const NOTHING_TO_SHARE: &[&str] = &["BYPASS", "1"];

#[derive(Clone)]
pub(crate) struct Data {
    /// `None` for "not found".
    pub bytes: Option<Arc<[u8]>>,
    pub tags: Tags,
}

impl Data {
    pub fn stored(bytes: Option<Vec<u8>>, tags: Tags) -> Data {
        Data { bytes: bytes.filter(|bytes| bytes != NOT_FOUND).map(Arc::from), tags }
    }
}

pub(crate) enum Reply {
    /// With a lease if the caller is to refresh it.
    Value(Data, Option<Lease>),
    /// A stale value that has tags, read inside another load, which would store it as fresh.
    Outdated(Option<Lease>),
    Miss(Lease),
    Wait(Duration),
    Failed(Duration),
    Bypass,
}

impl Reply {
    pub fn parse(server: &Arc<Server>, key: &str, mut raw: Value) -> RedisResult<Reply> {
        let tags: Tags = match &mut raw {
            Value::Array(items) if items.len() == 6 => redis::from_redis_value(items.remove(5))?,
            _ => Tags::new(),
        };
        let (data, hint, state, token, ms): (Option<Vec<u8>>, String, String, Option<String>, i64) =
            redis::from_redis_value(raw)?;
        let span = Duration::from_millis(ms.try_into().unwrap_or(0));
        let lease = token.map(|token| Lease {
            server: Arc::clone(server),
            key: key.to_owned(),
            token,
            length: span,
            answered: false,
        });
        Ok(match (hint.as_str(), lease) {
            (_, lease) if state == "stale" && !tags.is_empty() => Reply::Outdated(lease),
            (_, lease) if state != "miss" => Reply::Value(Data::stored(data, tags), lease),
            (_, Some(lease)) => Reply::Miss(lease),
            ("wait", _) => Reply::Wait(span),
            ("failed", _) => Reply::Failed(span),
            ("bypass", _) => Reply::Bypass,
            _ => return Err((ErrorKind::UnexpectedReturnType, "unknown hint", hint).into()),
        })
    }
}

/// An open lease. Dropping it releases it, whether by cancellation, a panic or an early return.
pub(crate) struct Lease {
    server: Arc<Server>,
    pub key: String,
    token: String,
    pub length: Duration,
    answered: bool,
}

impl Lease {
    pub async fn renew(&self) {
        // The next renewal tries again, and a lapsed token can still fill.
        let _ = self.server.tell(self.command("XRENEW")).await;
    }

    pub async fn fill(mut self, data: Data, options: Options) {
        // A 0 needs nothing from here: the key was invalidated, and the server has ended the lease.
        match self.server.tell(options.fill_command(&self.key, &self.token, &data)).await {
            Ok(_) => self.answered = true,
            Err(error) => {
                log::warn!("cannot store {:?}: {error}", self.key);
                // No other caller's value would fit either.
                if error.detail().is_some_and(|text| text.ends_with("tags at most")) {
                    self.end(NOTHING_TO_SHARE).await;
                }
            }
        }
    }

    /// Releases it with `how`.
    pub async fn end(mut self, how: &[&str]) {
        let mut release = self.command("XRELEASE");
        release.arg(how);
        self.answered = self.server.tell(release).await.is_ok();
    }

    fn command(&self, name: &str) -> Cmd {
        let mut command = keyed(name, &self.key);
        command.arg(&self.token);
        command
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A release that is lost costs only time: the lease lapses.
        if !self.answered && tokio::runtime::Handle::try_current().is_ok() {
            self.server.tasks.spawn(self.server.tell(self.command("XRELEASE")));
        }
    }
}
