//! All open connections.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use foldhash::fast::FixedState;
use herdless_store::ClientId;

use super::client::{Client, Mail};
use super::outbox::Outbox;

#[derive(Default)]
pub struct Clients {
    last_id: AtomicU64,
    /// The sum of their [`Client::buffered`].
    buffered: AtomicU64,
    by_id: DashMap<ClientId, Arc<Client>, FixedState>,
}

impl Clients {
    pub fn next_id(&self) -> ClientId {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    pub fn add(&self, client: Arc<Client>) {
        self.by_id.insert(client.id, client);
    }

    pub fn remove(&self, id: ClientId) {
        self.by_id.remove(&id).into_iter().for_each(|(_, client)| _ = self.book(&client, 0));
    }

    /// Notes what a client's buffers hold, and gives the sum for all.
    pub fn book(&self, client: &Client, bytes: u64) -> u64 {
        let growth = bytes.wrapping_sub(client.buffered.swap(bytes, Relaxed));
        // Two threads may book one client out of order, and so take the sum below 0 for a moment.
        self.buffered.fetch_add(growth, Relaxed).wrapping_add(growth).cast_signed().max(0) as u64
    }

    /// Closes the clients whose buffers hold most, until the others are within `limit`. Gives their number.
    #[cold]
    pub fn evict(&self, limit: u64, outbox: &Outbox) -> usize {
        let mut all: Vec<_> =
            self.all().into_iter().map(|client| (client.buffered.load(Relaxed), client)).collect();
        all.sort_unstable_by_key(|(bytes, _)| *bytes);
        let (mut sum, mut count) = (all.iter().map(|(bytes, _)| bytes).sum::<u64>(), 0);
        while sum > limit
            && let Some((bytes, client)) = all.pop()
        {
            tracing::warn!(peer = client.endpoints.peer, bytes, "closing a client for maxmemory-clients");
            client.killed.store(true, Relaxed);
            outbox.post(&client, Mail::Kill);
            (sum, count) = (sum - bytes, count + 1);
        }
        count
    }

    pub fn get(&self, id: ClientId) -> Option<Arc<Client>> {
        self.by_id.get(&id).map(|client| client.clone())
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// Oldest first, without those that have been killed.
    pub fn all(&self) -> Vec<Arc<Client>> {
        let alive = self.by_id.iter().filter(|client| !client.killed.load(Relaxed));
        let mut all: Vec<Arc<Client>> = alive.map(|client| client.clone()).collect();
        all.sort_unstable_by_key(|client| client.id);
        all
    }
}
