//! Client-side caching: telling clients which of their cached keys have changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use dashmap::DashMap;
use foldhash::fast::FixedState;
use herdless_store::{ClientId, Store};
use parking_lot::RwLock;

use super::client::{Client, Mail};
use super::outbox::Outbox;
use super::registry::Clients;
use super::tracking::{Tracking, TrackingMode};

type ByPrefix = BTreeMap<Box<[u8]>, BTreeMap<ClientId, Arc<Client>>>;

/// The connections that have tracking on.
pub struct Trackers {
    /// Where redirections lead.
    everyone: Arc<Clients>,
    clients: DashMap<ClientId, Arc<Client>, FixedState>,
    prefixes: RwLock<ByPrefix>,
}

impl Trackers {
    pub fn new(everyone: Arc<Clients>) -> Trackers {
        Trackers { everyone, clients: DashMap::default(), prefixes: RwLock::default() }
    }

    /// Turns a connection's tracking on with these options, or off.
    pub fn set(&self, store: &Store, client: &Arc<Client>, tracking: Option<Tracking>) {
        let mut prefixes = self.prefixes.write();
        let old = std::mem::replace(&mut *client.tracking.lock(), tracking.clone());
        for prefix in old.iter().flat_map(|old| &old.prefixes) {
            if prefixes.get_mut(prefix).is_some_and(|all| all.remove(&client.id).is_some() && all.is_empty())
            {
                prefixes.remove(prefix);
            }
        }
        if let Some(new) = tracking {
            self.clients.insert(client.id, client.clone());
            for prefix in new.prefixes {
                prefixes.entry(prefix).or_default().insert(client.id, client.clone());
            }
        } else {
            self.clients.remove(&client.id);
        }
        store.report_all_changes(!prefixes.is_empty());
    }

    /// Posts an invalidation to `tracker`, or to where it redirects them, if `wanted` agrees.
    fn send(
        &self,
        outbox: &Outbox,
        tracker: &Client,
        keys: Option<Vec<Box<[u8]>>>,
        wanted: impl Fn(&Tracking) -> bool,
    ) {
        let mut tracking = tracker.tracking.lock();
        let Some(tracking) = tracking.as_mut().filter(|tracking| wanted(tracking)) else { return };
        match tracking.redirect.map(|id| self.everyone.get(id).ok_or(id)) {
            None => outbox.post(tracker, Mail::Invalidate(keys)),
            Some(Ok(target)) => outbox.post(&target, Mail::Invalidate(keys)),
            Some(Err(gone)) => {
                tracking.redirect_broken = true;
                outbox.post(tracker, Mail::RedirectBroken(gone));
            }
        }
    }

    /// Tells a client that a key it read has changed.
    pub fn invalidate_read(&self, outbox: &Outbox, tracker: ClientId, key: &[u8]) {
        if let Some(client) = self.clients.get(&tracker) {
            let wanted = |tracking: &Tracking| {
                tracking.mode != TrackingMode::Broadcast && !is_loop(outbox, tracker, tracking)
            };
            self.send(outbox, &client, Some(vec![key.into()]), wanted);
        }
    }

    /// Tells every tracking client to drop everything.
    pub fn invalidate_all(&self, outbox: &Outbox) {
        self.clients.iter().for_each(|client| self.send(outbox, &client, None, |_| true));
    }

    /// Notes a changed key for the clients whose prefix it has. One command's keys travel together.
    pub fn gather_broadcast(&self, outbox: &Outbox, key: &[u8]) {
        for (prefix, trackers) in self.prefixes.read().iter().filter(|(prefix, _)| key.starts_with(prefix)) {
            for (id, client) in trackers {
                if !client.tracking.lock().as_ref().is_some_and(|tracking| is_loop(outbox, *id, tracking)) {
                    outbox
                        .broadcasts
                        .borrow_mut()
                        .entry((*id, prefix.clone()))
                        .or_default()
                        .insert(key.into());
                    outbox.has_follow_up.set(true);
                }
            }
        }
    }

    /// Sends what [`Trackers::gather_broadcast`] has gathered.
    pub fn send_broadcasts(&self, outbox: &Outbox) {
        for ((tracker, _), keys) in outbox.broadcasts.take() {
            if let Some(client) = self.clients.get(&tracker) {
                self.send(outbox, &client, Some(keys.into_iter().collect()), |_| true);
            }
        }
    }

    pub fn client_count(&self) -> usize {
        self.clients.len()
    }

    pub fn prefix_count(&self) -> usize {
        self.prefixes.read().len()
    }
}

fn is_loop(outbox: &Outbox, tracker: ClientId, tracking: &Tracking) -> bool {
    tracking.no_loop && outbox.author.get() == tracker
}
