//! Client-side caching: telling clients which of their cached keys have changed.

pub mod commands;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use herdless_store::ClientId;
use parking_lot::RwLock;

use crate::Server;
use crate::clients::client::{Client, Mail};
use crate::clients::outbox::Outbox;
use crate::clients::session::Session;

/// Which reads of a connection are tracked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrackingMode {
    Off,
    All,
    /// Only after `CLIENT CACHING YES`.
    OptIn,
    /// Except after `CLIENT CACHING NO`.
    OptOut,
    /// None: every key under its prefixes is reported.
    Broadcast,
}

/// A connection's `CLIENT TRACKING` options.
#[derive(Clone, Debug)]
pub struct Tracking {
    pub mode: TrackingMode,
    pub redirect: Option<ClientId>,
    pub redirect_broken: bool,
    /// Leave out the client's own changes.
    pub no_loop: bool,
    pub prefixes: BTreeSet<Box<[u8]>>,
}

#[derive(Default)]
struct Registry {
    clients: BTreeMap<ClientId, Arc<Client>>,
    prefixes: BTreeMap<Box<[u8]>, BTreeSet<ClientId>>,
}

/// The connections that have tracking on.
#[derive(Default)]
pub struct Trackers(RwLock<Registry>);

impl Trackers {
    /// The numbers of clients and of prefixes.
    pub fn counts(&self) -> (usize, usize) {
        let registry = self.0.read();
        (registry.clients.len(), registry.prefixes.len())
    }

    fn client(&self, id: ClientId) -> Option<Arc<Client>> {
        self.0.read().clients.get(&id).cloned()
    }
}

impl Session {
    /// Whether the command that is running is to have its reads tracked.
    #[inline]
    pub fn tracks_reads(&self) -> bool {
        match self.tracking {
            TrackingMode::Off | TrackingMode::Broadcast => false,
            TrackingMode::All => true,
            TrackingMode::OptIn => self.caching_exception,
            TrackingMode::OptOut => !self.caching_exception,
        }
    }

    /// Turns tracking on with these options, or off.
    pub fn set_tracking(&mut self, server: &Server, tracking: Option<Tracking>) {
        if self.tracking == TrackingMode::Off && tracking.is_none() {
            return;
        }
        let (id, mut registry) = (self.client.id, server.trackers.0.write());
        self.tracking = tracking.as_ref().map_or(TrackingMode::Off, |tracking| tracking.mode);
        self.caching_exception = false;
        let mut current = self.client.tracking.lock();
        registry.clients.remove(&id);
        for prefix in current.take().iter().flat_map(|old| &old.prefixes) {
            if registry
                .prefixes
                .get_mut(prefix)
                .is_some_and(|clients| clients.remove(&id) && clients.is_empty())
            {
                registry.prefixes.remove(prefix);
            }
        }
        if let Some(new) = &tracking {
            registry.clients.insert(id, self.client.clone());
            for prefix in &new.prefixes {
                registry.prefixes.entry(prefix.clone()).or_default().insert(id);
            }
        }
        *current = tracking;
        server.store.report_all_changes(!registry.prefixes.is_empty());
    }
}

impl Outbox {
    /// Posts an invalidation to `tracker`, or to where it redirects them, if `wanted` agrees.
    fn send_invalidation(
        &self,
        tracker: &Client,
        keys: Option<Vec<Box<[u8]>>>,
        wanted: impl Fn(&Tracking) -> bool,
    ) {
        let mut tracking = tracker.tracking.lock();
        let Some(tracking) = tracking.as_mut().filter(|tracking| wanted(tracking)) else { return };
        match tracking.redirect.map(|id| self.server.clients.get(id).ok_or(id)) {
            None => self.post(tracker, Mail::Invalidate(keys)),
            Some(Ok(target)) => self.post(&target, Mail::Invalidate(keys)),
            Some(Err(gone)) => {
                tracking.redirect_broken = true;
                self.post(tracker, Mail::RedirectBroken(gone));
            }
        }
    }

    fn is_loop(&self, tracker: ClientId, tracking: &Tracking) -> bool {
        tracking.no_loop && self.author.get() == tracker
    }

    /// Tells a client that a key it read has changed.
    pub fn invalidate_read(&self, tracker: ClientId, key: &[u8]) {
        if let Some(client) = self.server.trackers.client(tracker) {
            let wanted = |tracking: &Tracking| {
                tracking.mode != TrackingMode::Broadcast && !self.is_loop(tracker, tracking)
            };
            self.send_invalidation(&client, Some(vec![key.into()]), wanted);
        }
    }

    /// Tells every tracking client to drop everything.
    pub fn invalidate_all(&self) {
        let clients: Vec<_> = self.server.trackers.0.read().clients.values().cloned().collect();
        clients.iter().for_each(|client| self.send_invalidation(client, None, |_| true));
    }

    /// Notes a changed key for the clients whose prefix it has. One command's keys travel together.
    pub fn gather_broadcast(&self, key: &[u8]) {
        let registry = self.server.trackers.0.read();
        for (prefix, trackers) in registry.prefixes.iter().filter(|(prefix, _)| key.starts_with(prefix)) {
            for client in trackers.iter().filter_map(|id| registry.clients.get(id)) {
                if !client.tracking.lock().as_ref().is_some_and(|tracking| self.is_loop(client.id, tracking))
                {
                    self.broadcasts
                        .borrow_mut()
                        .entry((client.id, prefix.clone()))
                        .or_default()
                        .insert(key.into());
                    self.has_follow_up.set(true);
                }
            }
        }
    }

    pub fn send_broadcasts(&self) {
        for ((tracker, _), keys) in self.broadcasts.take() {
            if let Some(client) = self.server.trackers.client(tracker) {
                self.send_invalidation(&client, Some(keys.into_iter().collect()), |_| true);
            }
        }
    }
}
