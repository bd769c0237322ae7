//! herdless's XGET and LEASE, with each hint handled as a client library handles it.

use std::rc::Rc;

use anyhow::{Result, bail};
use tokio::time::Instant;

use super::{millis, serve_or_await, version};
use crate::suites::herd::app::App;
use crate::suites::herd::origin::Outcome;
use crate::suites::herd::scenario::{GRACE, LEASE};

/// Reads by XGET with `policy`, or without one strictly, by LEASE.
pub async fn read(app: &Rc<App>, key: &str, policy: Option<&str>, deadline: Instant) -> Result<Outcome> {
    let lease = millis(LEASE);
    let wait = async || {
        let left = millis(deadline - Instant::now());
        let args = ["LEASE", key, "FOR", &lease, "WAIT", &left, "STALE"];
        app.wire.call(&args[..args.len() - usize::from(policy.is_none())]).await
    };
    let mut reply = match policy {
        Some(policy) => app.wire.call(&["XGET", key, "POLICY", policy, "FOR", &lease]).await?,
        None => wait().await?,
    };
    loop {
        let [value, hint, _state, token, _ms] = reply.items() else { bail!("not a hinted reply: {reply}") };
        let value = (!value.is_nil()).then(|| version(&value.text())).transpose()?;
        return Ok(match (hint.bytes(), value) {
            (b"use", Some(value)) => value,
            (b"refresh", old) => {
                serve_or_await(app, old, fill(app.clone(), key.into(), token.text())).await?
            }
            (b"failed", None) => Outcome::Failed,
            (b"wait", None) if Instant::now() >= deadline => Outcome::Starved,
            (b"wait", None) => {
                reply = wait().await?;
                continue;
            }
            _ => bail!("no reader caused the reply {reply}"),
        });
    }
}

async fn fill(app: Rc<App>, key: String, token: String) -> Result<Outcome> {
    let loaded = app.origin.load().await;
    match loaded {
        Outcome::Version(version) => {
            // A short grace, so that a failing origin takes the value into its IFERROR window.
            let (ttl, grace, if_error) = (millis(app.scenario.ttl), millis(LEASE), millis(GRACE));
            let windows = ["PX", &ttl, "GRACE", &grace, "IFERROR", &if_error];
            app.wire
                .call(&[&["XSET", &key, &version.to_string(), "TOKEN", &token], &windows[..]].concat())
                .await?;
        }
        Outcome::Failed => drop(app.wire.call(&["XRELEASE", &key, &token, "FAILED"]).await?),
        Outcome::Died | Outcome::Starved => {}
    }
    Ok(loaded)
}
