//! Watching plain commands for stampedes, and `XADVISE`.

use std::sync::Arc;

pub use herdless_advice::{Act, Read};
use herdless_advice::{Event, Probe, SharedWatcher};

use super::{Capability, Context, Origin};
pub use crate::commands::advice::FAMILY;
use crate::config::value::{YES_NO, name_in, yes_no};
use crate::config::{Setting, Settings};

pub const SETTINGS: &[Setting] = &[setting!(
    "advice",
    "yes|no",
    advice,
    yes_no,
    name_in(&YES_NO),
    "Watch misses and writes for XADVISE, in at most 8 MB. Turning it off forgets what was seen."
)
.live()];

#[derive(Default)]
pub struct Adviser(pub Arc<SharedWatcher>);

impl Capability for Adviser {
    fn take_settings(&self, settings: &Settings) {
        if !settings.advice {
            self.0.reset();
        }
    }
}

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
    let new_probe = || Probe::new(cx.server.part::<Adviser>().0.clone(), cx.server.inboxes.len());
    cx.worker.probe.get_or_insert_with(new_probe).tell(Event { act, db, key, hash, client, now_us });
}
