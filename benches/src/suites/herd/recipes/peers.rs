//! The best that an application can do with Redis's and memcached's own commands.
//!
//! Each recipe keeps a value past its TTL and serves it while one caller reloads in the background. After a
//! failed load the claim is held until it lapses, as a back-off. An attempt gives `None` when it must wait.

use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use herdless_testkit::Reply;
use tokio::time::{Instant, sleep};

use super::{millis, serve_or_await, version};
use crate::suites::herd::app::App;
use crate::suites::herd::origin::Outcome;
use crate::suites::herd::scenario::{GRACE, LEASE, LOAD, ms};

/// The pause between attempts.
pub const POLL: Duration = ms(50);

/// Repeats `attempt` until it has an answer.
pub async fn poll<F>(deadline: Instant, attempt: impl Fn() -> F) -> Result<Outcome>
where
    F: Future<Output = Result<Option<Outcome>>>,
{
    loop {
        match attempt().await? {
            Some(loaded) => return Ok(loaded),
            None if Instant::now() >= deadline => return Ok(Outcome::Starved),
            None => sleep(POLL).await,
        }
    }
}

/// A Redis value that carries its own expiry: `<version> <fresh until>`.
struct Dated {
    version: u64,
    is_fresh: bool,
}

impl Dated {
    fn encode(version: u64, fresh_for: Duration) -> Result<String> {
        Ok(format!("{version} {}", (SystemTime::now() + fresh_for).duration_since(UNIX_EPOCH)?.as_nanos()))
    }

    /// None for a miss or a placeholder.
    fn decode(reply: &Reply) -> Result<Option<Dated>> {
        if reply.is_nil() {
            return Ok(None);
        }
        let text = reply.text();
        let Some((version, until)) = text.split_once(' ') else { return Ok(None) };
        let is_fresh = SystemTime::now() < UNIX_EPOCH + Duration::from_nanos(until.parse()?);
        Ok(Some(Dated { version: version.parse()?, is_fresh }))
    }

    fn loaded(&self) -> Outcome {
        Outcome::Version(self.version)
    }
}

/// Loads, and stores the value if `condition`, a list of SET's options, allows.
async fn load_and_set(app: &App, key: &str, condition: &[&str]) -> Result<Outcome> {
    let loaded = app.origin.load().await;
    if let Outcome::Version(version) = loaded {
        let (value, kept) = (Dated::encode(version, app.scenario.ttl)?, millis(app.scenario.ttl + GRACE));
        app.wire.call(&[&["SET", key, &value, "PX", &kept], condition].concat()).await?;
    }
    Ok(loaded)
}

fn unique_token() -> String {
    rand::random::<u64>().to_string()
}

/// A lock in a second key. Nothing stops a fill that a delete has overtaken.
pub async fn lock(app: &Rc<App>, key: &str) -> Result<Option<Outcome>> {
    let cached = Dated::decode(&app.wire.call(&["GET", key]).await?)?;
    let old = cached.as_ref().map(Dated::loaded);
    if cached.is_some_and(|cached| cached.is_fresh) {
        return Ok(old);
    }
    let (lock, token) = (format!("lock:{key}"), unique_token());
    if app.wire.call(&["SET", &lock, &token, "NX", "PX", &millis(LEASE)]).await?.is_nil() {
        return Ok(old);
    }
    let (holder, key) = (app.clone(), key.to_owned());
    let reload = async move {
        // The last holder may have filled and unlocked since the first look.
        let loaded = match Dated::decode(&holder.wire.call(&["GET", &key]).await?)? {
            Some(cached) if cached.is_fresh => cached.loaded(),
            _ => load_and_set(&holder, &key, &[]).await?,
        };
        if let Outcome::Version(_) = loaded {
            holder.wire.call(&["DELEX", &lock, "IFEQ", &token]).await?;
        }
        Ok(loaded)
    };
    serve_or_await(app, old, reload).await.map(Some)
}

/// The claim lives in the key itself and the fill is conditional on it, so a delete voids the fill.
pub async fn placeholder(app: &Rc<App>, key: &str) -> Result<Option<Outcome>> {
    let mut claim = unique_token();
    let found = app.wire.call(&["SET", key, &claim, "NX", "GET", "PX", &millis(LEASE)]).await?;
    let cached = Dated::decode(&found)?;
    let old = cached.as_ref().map(Dated::loaded);
    match cached {
        None if found.is_nil() => {}
        Some(Dated { version, is_fresh: false }) => {
            claim = Dated::encode(version, LEASE)?;
            if app.wire.call(&["SET", key, &claim, "IFEQ", &found.text(), "KEEPTTL"]).await?.is_nil() {
                return Ok(old);
            }
        }
        _ => return Ok(old),
    }
    let (holder, key) = (app.clone(), key.to_owned());
    let reload = async move { load_and_set(&holder, &key, &["IFEQ", &claim]).await };
    serve_or_await(app, old, reload).await.map(Some)
}

/// memcached picks one winner on a miss (`N`) or once the TTL is down to the grace (`R`); CAS guards the fill.
pub async fn meta(app: &Rc<App>, key: &str) -> Result<Option<Outcome>> {
    // Its clock ticks in seconds, so a stub of 1 s could lapse at once.
    let (stub, recache) = (format!("N{}", LEASE.as_secs() + 1), format!("R{}", GRACE.as_secs() + 1));
    let reply = app.wire.call(&["mg", key, "v", "c", &stub, &recache]).await?;
    let [flags, value] = reply.items() else { bail!("mg answered {reply}") };
    let (flags, value) = (flags.text(), value.text());
    let old = (!value.is_empty()).then(|| version(&value)).transpose()?;
    if !flags.split(' ').any(|flag| flag == "W") {
        return Ok(old);
    }
    let cas = flags.split(' ').find_map(|flag| flag.strip_prefix('c')).context("mg gave no CAS")?;
    let (holder, key, cas) = (app.clone(), key.to_owned(), format!("C{cas}"));
    let reload = async move {
        let loaded = holder.origin.load().await;
        match loaded {
            Outcome::Version(version) => {
                let (value, kept) = (version.to_string(), (holder.scenario.ttl + GRACE).as_secs());
                let rest = format!("T{kept} {cas}\r\n{value}");
                holder.wire.call(&["ms", &key, &value.len().to_string(), &rest]).await?;
            }
            // A win never lapses by itself: marking the item stale offers it again.
            Outcome::Failed if old.is_some() => {
                sleep(LEASE - LOAD).await;
                holder.wire.call(&["md", &key, "I", &cas]).await?;
            }
            Outcome::Failed | Outcome::Died | Outcome::Starved => {}
        }
        Ok(loaded)
    };
    serve_or_await(app, old, reload).await.map(Some)
}
