//! Turns what happens in the store into mail. Posting is cheap and done under the shard's lock;
//! waking other workers is a system call, and waits until the batch is over.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use herdless_store::{Answer, ClientId, Event, Listener};

use crate::Server;
use crate::clients::client::{Client, Mail};

/// Changed keys by the client and prefix that they are broadcast to.
pub type Broadcasts = BTreeMap<(ClientId, Box<[u8]>), BTreeSet<Box<[u8]>>>;

pub struct Outbox {
    pub server: &'static Server,
    /// The worker that owns this outbox, and looks at its own inbox without being woken.
    worker: Option<usize>,
    /// The client whose command is running, or 0.
    pub author: Cell<ClientId>,
    to_wake: RefCell<Vec<usize>>,
    /// Whether the running command left anything in the two below.
    pub has_follow_up: Cell<bool>,
    /// Written keys on which clients are blocked.
    pub ready: RefCell<VecDeque<(usize, Box<[u8]>)>>,
    pub broadcasts: RefCell<Broadcasts>,
}

impl Outbox {
    pub fn new(server: &'static Server, worker: Option<usize>) -> Outbox {
        Outbox {
            server,
            worker,
            author: Cell::new(0),
            to_wake: RefCell::default(),
            has_follow_up: Cell::new(false),
            ready: RefCell::default(),
            broadcasts: RefCell::default(),
        }
    }

    pub fn post(&self, client: &Client, mail: Mail) {
        let first_for_worker =
            client.push_mail(mail) && self.server.inboxes[client.worker].note_mail(client.id);
        if first_for_worker && self.worker != Some(client.worker) {
            self.to_wake.borrow_mut().push(client.worker);
        }
    }

    /// Runs `work` as nobody's own change, so that `NOLOOP` hides none of it.
    pub fn anonymously<T>(&self, work: impl FnOnce() -> T) -> T {
        let author = self.author.replace(0);
        let result = work();
        self.author.set(author);
        result
    }

    /// Sends what is gathered, and wakes the workers that have mail.
    #[inline]
    pub fn flush(&self) {
        if self.has_follow_up.get() {
            self.send_broadcasts();
        }
        self.to_wake.borrow_mut().drain(..).for_each(|worker| self.server.inboxes[worker].wake());
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.flush();
    }
}

impl Listener for Outbox {
    fn answer(&self, waiter: ClientId, answer: Answer) {
        // A client leaves its queue before it leaves the registry.
        if let Some(client) = self.server.clients.get(waiter) {
            self.post(&client, Mail::Answer(answer));
        }
    }

    fn event(&self, db: usize, key: &[u8], event: Event) {
        self.publish_event(db, key, event.1);
    }

    fn invalidate(&self, tracker: ClientId, key: &[u8]) {
        self.invalidate_read(tracker, key);
    }

    fn untrack(&self, tracker: ClientId, key: &[u8]) {
        self.anonymously(|| self.invalidate_read(tracker, key));
    }

    fn changed(&self, key: &[u8]) {
        self.gather_broadcast(key);
    }

    fn ready(&self, db: usize, key: &[u8]) {
        let mut ready = self.ready.borrow_mut();
        if ready.back().is_none_or(|last| (last.0, &*last.1) != (db, key)) {
            ready.push_back((db, key.into()));
        }
        self.has_follow_up.set(true);
    }

    fn is_connected(&self, client: ClientId) -> bool {
        self.server.clients.get(client).is_some()
    }

    fn discard(&self, garbage: Box<dyn Any + Send>) {
        self.server.discard(garbage);
    }
}
