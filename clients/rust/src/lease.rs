//! What `XGET` and `LEASE` answer, with each lease in a guard that gives it back.

use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, ErrorKind, RedisResult, Value};

use crate::Options;
use crate::options::keyed;
use crate::server::Server;

/// A stored value, or `None` for "not found".
pub(crate) type Data = Option<Arc<[u8]>>;

pub(crate) enum Reply {
    /// With a lease if the caller is to refresh it.
    Value(Data, Option<Lease>),
    Miss(Lease),
    Wait(Duration),
    Failed(Duration),
    Bypass,
}

impl Reply {
    pub fn parse(server: &Arc<Server>, key: &str, raw: Value) -> RedisResult<Reply> {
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
            (_, lease) if state != "miss" => Reply::Value(data.map(Arc::from), lease),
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
        match self.server.tell(options.fill_command(&self.key, &self.token, data.as_deref())).await {
            Ok(_) => self.answered = true,
            Err(error) => log::warn!("cannot store {:?}: {error}", self.key),
        }
    }

    pub async fn fail(mut self) {
        let mut release = self.command("XRELEASE");
        release.arg("FAILED");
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
