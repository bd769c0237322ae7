//! All open connections.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use foldhash::fast::FixedState;
use herdless_store::ClientId;

use super::client::Client;

#[derive(Default)]
pub struct Clients {
    last_id: AtomicU64,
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
        self.by_id.remove(&id);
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
