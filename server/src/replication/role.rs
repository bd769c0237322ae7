//! Whether this server is a primary or a replica, and changing that.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::*;
use std::time::Duration;

use herdless_store::{Keyspace, Token};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Replication;
use super::failover::Failover;
use super::journal::ForeignPosition;
use super::primary::history::{History, Source};
use crate::config::Settings;
use crate::config::replication::{Address, Options};
use crate::platform::text::random_id;
use crate::shared::Shared;
use crate::shared::client::Mail;
use crate::shared::keyspace_lock::Permit;
use crate::shared::replication_flags::ReplicationFlags;

/// A promoted replica skips one token for each microsecond since it last heard of its primary's, which counts its own
/// one by one, and this many for the time that the news took. A restart takes longer than so many microseconds, so
/// the clock, from which tokens then begin, has passed them.
const TOKEN_LEAP: Token = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LinkState {
    #[default]
    Down,
    Syncing,
    Connected,
    /// Something came that cannot be held. A change of settings or `REPLICAOF` tries again.
    Stopped,
}

/// How a cluster's node introduces itself to its primary, in place of the settings of replication.
#[derive(Clone)]
pub struct Credentials {
    pub own_name: String,
    pub primary_name: String,
    /// The port under which the primary is to list it.
    pub port: u16,
}

#[derive(Default)]
pub struct Role {
    pub primary: Option<Address>,
    pub credentials: Option<Credentials>,
    pub link: LinkState,
    /// Why the link is not up.
    pub trouble: Option<String>,
    /// Set while the keys are those of a Redis or Valkey as of this position.
    pub foreign: Option<ForeignPosition>,
    /// When the link was last up, unless it never was.
    pub connected_us: Option<u64>,
    /// When a herdless primary last said how far its tokens have come.
    pub tokens_heard_us: Option<u64>,
    /// Whether that primary's `maxmemory` is within ours, so that all its keys fit.
    pub is_known_to_fit: bool,
    /// What `skip-unloadable-keys` has let pass since the last full sync began.
    pub skipped: u64,
    pub failover: Option<Failover>,
    /// This replica may lack writes that were answered, unless it has heard from its primary since this time.
    pub trusted_from_us: u64,
    /// When the link that is up last had its thread's attention.
    pub attended_us: u64,
    /// The generation of a link whose primary is to be told that this server has taken its place.
    pub replaces_primary_of: Option<u64>,
}

impl Role {
    /// Whether this replica has been away for so long that its primary may have gone on without it.
    pub fn has_stalled(&self, now_us: u64, options: &Options) -> bool {
        self.link == LinkState::Connected
            && now_us.saturating_sub(self.attended_us) > options.ack_timeout_ms * 1000 / 4 * 3
    }

    /// The history that this server's keys belong to, and how far in it they are.
    pub fn position<'a>(&'a self, history: &'a History) -> (&'a str, u64) {
        self.foreign
            .as_ref()
            .map_or((&history.id, history.backlog.end()), |foreign| (&foreign.id, foreign.offset))
    }
}

#[derive(Default)]
pub struct SharedRole {
    role: Mutex<Role>,
    changed: Condvar,
    /// Rises whenever the present link is to end. It does so under the whole keyspace, so a thread that finds it
    /// unchanged while it holds a permit may go on writing.
    generation: AtomicU64,
    /// When bytes last came from the primary, and how many have.
    pub heard_us: AtomicU64,
    pub bytes_received: AtomicU64,
}

impl SharedRole {
    pub fn lock(&self) -> MutexGuard<'_, Role> {
        self.role.lock()
    }

    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    pub fn cancel_link(&self) {
        let _role = self.lock();
        self.generation.fetch_add(1, AcqRel);
        self.changed.notify_all();
    }

    /// Sleeps until the generation is another than `seen`, or for `patience`.
    pub fn wait(&self, seen: u64, patience: Duration) {
        self.changed.wait_while_for(&mut self.lock(), |_| self.generation() == seen, patience);
    }

    /// What Sentinel is told: 0, which rules this replica out, while it may lack writes that were answered.
    pub fn priority(&self, role: &Role, now_us: u64, options: &Options) -> u32 {
        let is_doubtful =
            role.has_stalled(now_us, options) || self.heard_us.load(Relaxed) < role.trusted_from_us;
        if is_doubtful && options.write_acks.is_none() { 0 } else { options.priority }
    }

    /// Changes the role's details, unless the link of `generation` has been cancelled.
    pub fn update(&self, shared: &Shared, generation: u64, change: impl FnOnce(&mut Role)) {
        let mut role = self.lock();
        if self.generation() == generation {
            if role.link == LinkState::Connected {
                role.connected_us = Some(shared.clock.monotonic_us());
            }
            change(&mut role);
        }
        shared
            .flags
            .set(ReplicationFlags::CUT_OFF, role.primary.is_some() && role.link != LinkState::Connected);
    }
}

/// Makes this server a replica. Only a cluster's node has `credentials`.
pub fn follow(
    replication: &Replication,
    keyspace: &mut Keyspace<'_>,
    permit: &Permit,
    primary: Address,
    credentials: Option<Credentials>,
) {
    tracing::info!(%primary, "following a primary");
    leave_link(replication, keyspace, permit, Some(primary), credentials);
    if !replication.shared.store.is_replica() {
        become_replica(replication, keyspace, permit);
    }
    replication.shared.post_to_all(|| Mail::Demoted);
    let is_foreign = replication.role.lock().foreign.is_some();
    if !is_foreign {
        replication.history.lock().stop_writing();
    }
}

pub fn become_replica(replication: &Replication, keyspace: &mut Keyspace<'_>, _: &Permit) {
    replication.shared.flags.set(ReplicationFlags::REPLICA, true);
    keyspace.set_replica(true);
    let mut history = replication.history.lock();
    history.era += 1;
    history.drop_readers(|_| Some("this server has become a replica"));
}

/// Makes this server a primary, unless it is one.
pub fn promote(replication: &Replication, keyspace: &mut Keyspace<'_>, permit: &Permit) {
    if !replication.shared.store.is_replica() {
        return;
    }
    tracing::info!("becoming a primary");
    leave_link(replication, keyspace, permit, None, None);
    let mut role = replication.role.lock();
    let (heard_us, now) = (role.tokens_heard_us.take(), replication.shared.clock.now());
    (role.foreign, role.connected_us, role.trusted_from_us) = (None, None, 0);
    drop(role);
    if let Some(heard_us) = heard_us {
        let leap = TOKEN_LEAP + now.monotonic_us.saturating_sub(heard_us);
        let store = &replication.shared.store;
        store.count_tokens_from((store.last_token() + leap).max(now.unix_us.max(0) as u64));
    }
    keyspace.set_replica(false);
    replication.shared.flags.set(ReplicationFlags::REPLICA, false);
    write_own_journal(replication, permit);
}

/// Goes on with a primary's history as this server's own, so that its other replicas need no full sync.
pub fn write_own_journal(replication: &Replication, _: &Permit) {
    let mut history = replication.history.lock();
    history.replaced_until_us = 0;
    history.judge_replicas(replication.shared.clock.monotonic_us());
    if history.source == Source::Relayed {
        history.rename(random_id());
        (history.source, history.changed_through) = (Source::Own, history.backlog.end());
        history.read_us = replication.shared.clock.monotonic_us();
        // Its replicas may have other rules than this process has started with.
        history.forget_rules();
        replication.shared.store.keep_journal(true);
    }
}

/// Ends the present link, and notes whom to follow next.
fn leave_link(
    replication: &Replication,
    keyspace: &mut Keyspace<'_>,
    permit: &Permit,
    next: Option<Address>,
    credentials: Option<Credentials>,
) {
    let role = &replication.role;
    keyspace.seal_journal();
    if replication.shared.flags.has(ReplicationFlags::LOADING) {
        forget_keys(replication, keyspace, permit);
        replication.shared.flags.set(ReplicationFlags::LOADING, false);
    }
    // A cluster's roles are no settings: a node does not start with `replicaof` in its file.
    let mut settings = Settings::clone(&replication.shared.settings());
    if !settings.cluster.is_enabled() {
        settings.replication.primary.clone_from(&next);
        replication.replace_settings(settings, keyspace, permit);
    }
    role.update(&replication.shared, role.generation(), |state| {
        (state.primary, state.link, state.trouble) = (next, LinkState::Down, None);
        state.credentials = credentials;
        // Under the same lock, so that no link starts with the new address and the old generation.
        role.generation.fetch_add(1, AcqRel);
        role.changed.notify_all();
    });
}

/// Empties the store, and forgets the history that led to it.
pub fn forget_keys(replication: &Replication, keyspace: &mut Keyspace<'_>, permit: &Permit) {
    forget_history(replication, permit);
    replication.shared.store.databases().for_each(|db| keyspace.flush(db));
    replication.shared.trackers.invalidate_all(&replication.shared.outbox());
}

/// Has the next sync be a full one.
pub fn forget_history(replication: &Replication, _: &Permit) {
    replication.shared.store.keep_journal(false);
    replication.role.lock().foreign = None;
    replication.history.lock().restart((random_id(), 0), Source::Nothing);
}
