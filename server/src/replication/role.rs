//! Whether this server is a primary or a replica, and changing that.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::time::Duration;

use herdless_store::{Keyspace, Token};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustls::ClientConfig;

use super::Replication;
use super::failover::Failover;
use super::journal::ForeignPosition;
use super::primary::history::{Source, random_id};
use crate::config::Settings;
pub use crate::config::replication::Address;
use crate::config::replication::Options;
use crate::exec::Server;
use crate::shared::client::Mail;
use crate::shared::outbox::Outbox;
use crate::shared::replication_flags::ReplicationFlags;

/// A promoted replica skips this many tokens, and one for each microsecond since it last heard of its primary's.
/// The primary counts its own one by one, so it cannot have got that far.
const TOKEN_LEAP: Token = 1 << 32;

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
    pub login: fn(&Settings) -> Option<[String; 2]>,
    pub tls: fn(&Settings) -> Result<Option<Arc<ClientConfig>>, String>,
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
}

#[derive(Default)]
pub struct SharedRole {
    role: Mutex<Role>,
    changed: Condvar,
    /// Rises whenever the present link is to end. It does so under the whole keyspace, so a thread that finds it
    /// unchanged while it holds a permit may go on writing.
    generation: AtomicU64,
    refuses_stale: AtomicBool,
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

    pub fn take_settings(&self, settings: &Settings) {
        self.refuses_stale.store(!Options::of(settings).serves_stale, Relaxed);
    }

    /// Changes the role's details, unless the link of `generation` has been cancelled.
    pub fn update(&self, server: &Server, generation: u64, change: impl FnOnce(&mut Role)) {
        let mut role = self.lock();
        if self.generation() == generation {
            if role.link == LinkState::Connected {
                role.connected_us = Some(server.clock.monotonic_us());
            }
            change(&mut role);
        }
        drop(role);
        self.publish_standing(server);
    }

    pub fn publish_standing(&self, server: &Server) {
        let role = self.lock();
        let is_cut_off = role.primary.is_some() && role.link != LinkState::Connected;
        server.flags.set(ReplicationFlags::CUT_OFF, is_cut_off && self.refuses_stale.load(Relaxed));
    }
}

/// Makes this server a replica. The caller holds the whole keyspace.
pub fn follow(server: &Server, keyspace: &mut Keyspace<'_>, outbox: &Outbox, primary: Address) {
    follow_as(server, keyspace, outbox, primary, None);
}

/// Like [`follow`], for a cluster's node.
pub fn follow_as(
    server: &Server,
    keyspace: &mut Keyspace<'_>,
    outbox: &Outbox,
    primary: Address,
    credentials: Option<Credentials>,
) {
    tracing::info!(%primary, "following a primary");
    let replication = Replication::of(server);
    leave_link(server, keyspace, outbox, Some(primary), credentials);
    if !server.store.is_replica() {
        become_replica(server, keyspace, outbox);
    }
    let is_foreign = replication.role.lock().foreign.is_some();
    if !is_foreign {
        replication.history.lock().stop_writing(server);
    }
}

pub fn become_replica(server: &Server, keyspace: &mut Keyspace<'_>, outbox: &Outbox) {
    server.flags.set(ReplicationFlags::REPLICA, true);
    keyspace.set_replica(true);
    server.clients.all().iter().for_each(|client| outbox.post(client, Mail::Reroute));
    let mut history = Replication::of(server).history.lock();
    history.drop_readers(outbox, |_| Some("this server has become a replica"));
    history.era += 1;
}

/// Makes this server a primary, unless it is one. The caller holds the whole keyspace.
pub fn promote(server: &Server, keyspace: &mut Keyspace<'_>, outbox: &Outbox) {
    if !server.store.is_replica() {
        return;
    }
    tracing::info!("becoming a primary");
    let replication = Replication::of(server);
    leave_link(server, keyspace, outbox, None, None);
    let mut role = replication.role.lock();
    let (heard_us, now) = (role.tokens_heard_us.take(), server.clock.now());
    (role.foreign, role.connected_us) = (None, None);
    drop(role);
    if let Some(heard_us) = heard_us {
        let leap = TOKEN_LEAP + now.monotonic_us.saturating_sub(heard_us);
        server.store.count_tokens_from(server.store.last_token() + leap);
    }
    keyspace.set_replica(false);
    server.flags.set(ReplicationFlags::REPLICA, false);
    write_own_journal(server, outbox);
}

/// Goes on with a primary's history as this server's own, so that its other replicas need no full sync.
pub fn write_own_journal(server: &Server, outbox: &Outbox) {
    let mut history = Replication::of(server).history.lock();
    if history.source == Source::Relayed {
        history.rename(random_id(), outbox);
        (history.source, history.changed_through) = (Source::Own, history.backlog.end());
        history.read_us = server.clock.monotonic_us();
        server.store.keep_journal(true);
    }
}

/// Ends the present link, and notes whom to follow next.
fn leave_link(
    server: &Server,
    keyspace: &mut Keyspace<'_>,
    outbox: &Outbox,
    next: Option<Address>,
    credentials: Option<Credentials>,
) {
    let role = &Replication::of(server).role;
    keyspace.seal_journal();
    if server.flags.has(ReplicationFlags::LOADING) {
        forget_keys(server, keyspace, outbox);
        server.flags.set(ReplicationFlags::LOADING, false);
    }
    // A cluster's roles are no settings: a node does not start with `replicaof` in its file.
    if server.router.get().is_none() {
        let mut settings = Settings::clone(&server.settings());
        settings.replication.get_mut::<Options>().primary.clone_from(&next);
        server.replace_settings(settings, keyspace);
    }
    role.update(server, role.generation(), |state| {
        (state.primary, state.link, state.trouble) = (next, LinkState::Down, None);
        state.credentials = credentials;
        // Under the same lock, so that no link starts with the new address and the old generation.
        role.generation.fetch_add(1, AcqRel);
        role.changed.notify_all();
    });
}

/// Empties the store, and forgets the history that led to it. The caller holds the whole keyspace.
pub fn forget_keys(server: &Server, keyspace: &mut Keyspace<'_>, outbox: &Outbox) {
    forget_history(server, outbox);
    server.store.databases().for_each(|db| keyspace.flush(db));
    server.part::<crate::shared::trackers::Trackers>().invalidate_all(outbox);
}

/// Has the next sync be a full one.
pub fn forget_history(server: &Server, outbox: &Outbox) {
    let replication = Replication::of(server);
    server.store.keep_journal(false);
    replication.role.lock().foreign = None;
    replication.history.lock().restart((random_id(), 0), Source::Nothing, outbox);
}
