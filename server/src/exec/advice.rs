//! Watching commands for stampedes.

pub use herdless_advice::{Act, LeaseNews, Read};
use herdless_advice::{Event, Probe};

use super::Context;
use super::group::Reads;

/// Tells what a command did to a key, whose shard it must still hold. `hash` is the locked key's.
#[inline(always)]
pub fn watch(cx: &mut Context<'_>, act: Act, key: &[u8], hash: u64) {
    let now_us = cx.keyspace.now().monotonic_us;
    if cx.worker.settings.is_watching()
        && cx.worker.probe.as_mut().is_none_or(|probe| probe.wants(act, hash, now_us))
    {
        tell(cx, act, key, hash);
    }
}

/// Likewise for a read that has found nothing. A group misses its key once.
#[inline]
pub fn watch_miss(cx: &mut Context<'_>, key: &[u8], hash: u64) {
    let read = match (cx.group.reads, cx.group.miss, cx.is_lone_read()) {
        (None, ..) => Read::Unprotectable,
        (Some(Reads::Batch), Some(read), _) => read,
        (Some(_), Some(_), _) => return,
        (Some(Reads::Batch), None, true) => Read::Mget,
        (Some(Reads::Batch), None, false) => Read::PipelinedMget,
        (Some(_), None, true) => Read::Get,
        (Some(_), None, false) => Read::Pipelined,
    };
    (cx.group.miss, cx.has_missed) = (Some(read), true);
    watch(cx, Act::Miss(read), key, hash);
}

/// Likewise for fields that have been set. Those of one turn are one write.
#[inline]
pub fn watch_fields(cx: &mut Context<'_>, key: &[u8], hash: u64) {
    if std::mem::replace(&mut cx.last_filled, hash) != hash {
        watch(cx, Act::Write, key, hash);
    }
}

#[cold]
#[inline(never)]
fn tell(cx: &mut Context<'_>, act: Act, key: &[u8], hash: u64) {
    // A replica sees too few of the writes to learn from, and has its primary's lessons.
    if cx.session.is_primary {
        return;
    }
    let (db, client, now_us) = (cx.keyspace.db(), cx.session.client.id, cx.keyspace.now().monotonic_us);
    probe(cx).tell(Event { act, db, key, hash, client, now_us });
    if let Some(load) = cx.keyspace.take_finished_load(hash).filter(|load| load.saved > 0) {
        watch_lease(cx, key, LeaseNews::Written { saved: load.saved });
    }
}

pub fn watch_lease(cx: &mut Context<'_>, key: &[u8], news: LeaseNews) {
    if cx.worker.settings.advice {
        let now_us = cx.keyspace.now().monotonic_us;
        probe(cx).tell_lease(key, news, now_us);
    }
}

fn probe<'c>(cx: &'c mut Context<'_>) -> &'c mut Probe {
    cx.worker.probe.get_or_insert_with(|| Probe::new(cx.server.advice.clone(), cx.server.inboxes.len()))
}
