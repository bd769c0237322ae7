//! Watching plain commands for stampedes.

pub use herdless_advice::{Act, Read};
use herdless_advice::{Event, Probe};

use super::{Context, Origin};

/// Tells what a command did to a key, whose shard it must still hold. `hash` is the locked key's.
#[inline(always)]
pub fn watch(cx: &mut Context<'_>, act: Act, key: &[u8], hash: u64) {
    let now_us = cx.keyspace.now().monotonic_us;
    if cx.worker.settings.advice
        && cx.worker.probe.as_mut().is_none_or(|probe| probe.wants(act, hash, now_us))
    {
        tell(cx, act, key, hash);
    }
}

#[cold]
#[inline(never)]
fn tell(cx: &mut Context<'_>, act: Act, key: &[u8], hash: u64) {
    let act = match act {
        Act::Miss(_) if cx.origin != Origin::Client => Act::Miss(Read::Unprotectable),
        act => act,
    };
    let (db, client, now_us) = (cx.keyspace.db(), cx.session.client.id, cx.keyspace.now().monotonic_us);
    let new_probe = || Probe::new(cx.server.advice.clone(), cx.server.inboxes.len());
    cx.worker.probe.get_or_insert_with(new_probe).tell(Event { act, db, key, hash, client, now_us });
}
