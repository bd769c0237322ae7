//! Each contender's way to read through the cache.

mod leases;
mod peers;

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use herdless_testkit::Reply;
use tokio::time::Instant;

use super::app::App;
use super::origin::Loaded;
use super::scenario::{BUDGET, GRACE, LEASE};
use crate::servers::Kind;

pub use peers::POLL;

/// How a read ended.
pub enum Outcome {
    Got(Loaded),
    Starved,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Contender {
    Plain,
    Lock,
    Placeholder,
    Meta,
    /// XGET with this policy.
    Xget(&'static str),
    Lease,
    Protect,
}

impl Contender {
    pub const ALL: [Contender; 10] = [
        Contender::Plain,
        Contender::Lock,
        Contender::Placeholder,
        Contender::Meta,
        Contender::Xget("xfetch"),
        Contender::Xget("linear"),
        Contender::Xget("rate"),
        Contender::Xget("none"),
        Contender::Lease,
        Contender::Protect,
    ];

    pub fn kind(self) -> Kind {
        match self {
            Contender::Plain | Contender::Lock | Contender::Placeholder => Kind::Redis,
            Contender::Meta => Kind::Memcached,
            Contender::Xget(_) | Contender::Lease | Contender::Protect => Kind::Herdless,
        }
    }

    /// Its name in `--only`.
    pub fn name(self) -> String {
        match self {
            Contender::Xget(policy) => policy.into(),
            other => format!("{other:?}").to_lowercase(),
        }
    }

    pub fn label(self) -> String {
        let technique = match self {
            Contender::Plain => "plain",
            Contender::Lock => "SET NX lock",
            Contender::Placeholder => "placeholder",
            Contender::Meta => "meta",
            Contender::Xget(policy) => &format!("XGET {policy}"),
            Contender::Lease => "LEASE",
            Contender::Protect => "PROTECT",
        };
        format!("{}, {technique}", self.kind().name())
    }

    /// The rule that its server starts with.
    pub fn rule(self) -> Option<String> {
        match self {
            Contender::Protect => Some(format!("page:* grace {} protect {}", millis(GRACE), millis(LEASE))),
            Contender::Xget(_) | Contender::Lease => Some(format!("page:* budget {BUDGET}")),
            _ => None,
        }
    }

    pub async fn read(self, app: &Rc<App>, key: &str, deadline: Instant) -> Result<Outcome> {
        match self {
            Contender::Plain => look_aside(app, key, app.wire.call(&["GET", key]).await?).await,
            Contender::Protect => look_aside(app, key, app.wire.call_alone(&["GET", key]).await?).await,
            Contender::Lock => peers::poll(deadline, || peers::lock(app, key)).await,
            Contender::Placeholder => peers::poll(deadline, || peers::placeholder(app, key)).await,
            Contender::Meta => peers::poll(deadline, || peers::meta(app, key)).await,
            Contender::Xget(policy) => leases::read(app, key, Some(policy), deadline).await,
            Contender::Lease => leases::read(app, key, None, deadline).await,
        }
    }
}

/// What an application that knows only GET and SET does with a GET's reply.
async fn look_aside(app: &App, key: &str, reply: Reply) -> Result<Outcome> {
    if !reply.is_nil() {
        return Ok(Outcome::Got(version(&reply.text())?));
    }
    let loaded = app.origin.load().await;
    if let Loaded::Version(version) = loaded {
        app.wire.call(&["SET", key, &version.to_string(), "PX", &millis(app.scenario.ttl)]).await?;
    }
    Ok(Outcome::Got(loaded))
}

/// Serves the `old` value while `reload` runs in the background, or without one waits for `reload`.
async fn serve_or_await(
    app: &Rc<App>,
    old: Option<Loaded>,
    reload: impl Future<Output = Result<Loaded>> + 'static,
) -> Result<Loaded> {
    let Some(old) = old else { return reload.await };
    app.spawn(async { reload.await.map(drop) });
    Ok(old)
}

fn version(value: &str) -> Result<Loaded> {
    Ok(Loaded::Version(value.parse()?))
}

fn millis(duration: Duration) -> String {
    duration.as_millis().to_string()
}
