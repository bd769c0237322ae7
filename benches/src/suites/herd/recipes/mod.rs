//! Each contender's way to read through the cache.

mod leases;
mod peers;

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::app::App;
use super::origin::Outcome;
use super::scenario::{BUDGET, Event, GRACE, LEASE, WAIT};
use crate::servers::Kind;

pub use peers::POLL;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Contender {
    Plain,
    Lock,
    Placeholder,
    Meta,
    /// XGET with this policy.
    Xget(&'static str),
    Lease,
    Protect,
    /// The same code as `Protect`, under a rule with `WAIT`, `FENCE` and `MGET`.
    Rule,
}

impl Contender {
    pub const ALL: [Contender; 11] = [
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
        Contender::Rule,
    ];

    pub fn kind(self) -> Kind {
        match self {
            Contender::Plain | Contender::Lock | Contender::Placeholder => Kind::Redis,
            Contender::Meta => Kind::Memcached,
            Contender::Xget(_) | Contender::Lease | Contender::Protect | Contender::Rule => Kind::Herdless,
        }
    }

    /// Only the plain code has a recipe for batches, and no recipe matters much to a server that is away.
    pub fn plays(self, event: Event) -> bool {
        match event {
            Event::Batches => matches!(self, Contender::Plain | Contender::Protect | Contender::Rule),
            Event::PrimaryDies | Event::Upgrade => {
                matches!(self, Contender::Plain | Contender::Xget("xfetch") | Contender::Rule)
            }
            Event::NodeJoins | Event::NodeDies { .. } => {
                matches!(self, Contender::Xget("xfetch") | Contender::Rule)
            }
            _ => true,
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
            Contender::Rule => "full rule",
        };
        format!("{}, {technique}", self.kind().name())
    }

    /// The rule that its server starts with.
    pub fn rule(self) -> Option<String> {
        let protect = format!("page:* grace {} protect {}", millis(GRACE), millis(LEASE));
        match self {
            Contender::Protect => Some(protect),
            Contender::Rule => Some(format!("{protect} budget {BUDGET} wait {} fence mget", millis(WAIT))),
            Contender::Xget(_) | Contender::Lease => Some(format!("page:* budget {BUDGET}")),
            _ => None,
        }
    }

    pub async fn read(self, app: &Rc<App>, key: &str, deadline: Instant) -> Result<Outcome> {
        match self {
            Contender::Plain | Contender::Protect | Contender::Rule => look_aside(app, key).await,
            Contender::Lock => peers::poll(deadline, || peers::lock(app, key)).await,
            Contender::Placeholder => peers::poll(deadline, || peers::placeholder(app, key)).await,
            Contender::Meta => peers::poll(deadline, || peers::meta(app, key)).await,
            Contender::Xget(policy) => leases::read(app, key, Some(policy), deadline).await,
            Contender::Lease => leases::read(app, key, None, deadline).await,
        }
    }
}

/// What an application that knows only GET and SET does.
async fn look_aside(app: &App, key: &str) -> Result<Outcome> {
    let reply = app.wire.call(&["GET", key]).await?;
    if !reply.is_nil() {
        return version(&reply.text());
    }
    let loaded = app.origin.load().await;
    if let Outcome::Version(version) = loaded {
        app.wire.call(&["SET", key, &version.to_string(), "PX", &millis(app.scenario.ttl)]).await?;
    }
    Ok(loaded)
}

/// What the same application does with several keys: one MGET, one call to the origin for the rest, and one MSET.
pub async fn read_batch(app: &App, keys: &[String]) -> Result<Outcome> {
    let names = keys.iter().map(String::as_str);
    let reply = app.wire.call(&["MGET"].into_iter().chain(names.clone()).collect::<Vec<_>>()).await?;
    let missing: Vec<&str> =
        names.zip(reply.items()).filter(|(_, value)| value.is_nil()).map(|(key, _)| key).collect();
    if missing.is_empty() {
        return version(&reply.items()[0].text());
    }
    let loaded = app.origin.load_many(missing.len()).await;
    if let Outcome::Version(version) = loaded {
        let value = version.to_string();
        let pairs = missing.into_iter().flat_map(|key| [key, &value]);
        app.wire.call(&["MSET"].into_iter().chain(pairs).collect::<Vec<_>>()).await?;
    }
    Ok(loaded)
}

/// Serves the `old` value while `reload` runs in the background, or without one waits for `reload`.
async fn serve_or_await(
    app: &Rc<App>,
    old: Option<Outcome>,
    reload: impl Future<Output = Result<Outcome>> + 'static,
) -> Result<Outcome> {
    let Some(old) = old else { return reload.await };
    app.spawn(async { reload.await.map(drop) });
    Ok(old)
}

fn version(value: &str) -> Result<Outcome> {
    Ok(Outcome::Version(value.parse()?))
}

fn millis(duration: Duration) -> String {
    duration.as_millis().to_string()
}
