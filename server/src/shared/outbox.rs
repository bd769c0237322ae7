//! What a thread has for other connections. Posting is cheap and done under the shard's lock;
//! waking other workers is a system call, and waits until the batch is over.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use herdless_store::ClientId;

use super::client::{Client, Mail};
use super::inbox::Inbox;

/// Changed keys by the client and prefix that they are broadcast to.
pub type Broadcasts = BTreeMap<(ClientId, Box<[u8]>), BTreeSet<Box<[u8]>>>;

pub struct Outbox {
    inboxes: Arc<[Inbox]>,
    /// The worker that owns this outbox, and looks at its own inbox without being woken.
    worker: Option<usize>,
    /// The client whose command is running, or 0.
    pub author: Cell<ClientId>,
    to_wake: RefCell<Vec<usize>>,
    /// For the waiters of what this turn has written.
    answers: RefCell<Vec<(Arc<Client>, Mail)>>,
    /// Whether the running command left anything in the two below.
    pub has_follow_up: Cell<bool>,
    /// Written keys on which clients are blocked.
    pub ready: RefCell<VecDeque<(usize, Box<[u8]>)>>,
    pub broadcasts: RefCell<Broadcasts>,
}

impl Outbox {
    pub fn new(inboxes: Arc<[Inbox]>, worker: Option<usize>) -> Outbox {
        Outbox {
            inboxes,
            worker,
            author: Cell::new(0),
            to_wake: RefCell::default(),
            answers: RefCell::default(),
            has_follow_up: Cell::new(false),
            ready: RefCell::default(),
            broadcasts: RefCell::default(),
        }
    }

    pub fn post(&self, client: &Client, mail: Mail) {
        let first_for_worker = client.push_mail(mail) && self.inboxes[client.worker].note_mail(client.id);
        if first_for_worker && self.worker != Some(client.worker) {
            self.to_wake.borrow_mut().push(client.worker);
        }
    }

    /// Posts a value once its writer's turn is over, since the next commands may add fields or an expiry to it.
    pub fn post_after_turn(&self, client: Arc<Client>, mail: Mail) {
        if self.worker.is_some() && self.author.get() != 0 {
            self.answers.borrow_mut().push((client, mail));
        } else {
            self.post(&client, mail);
        }
    }

    /// Ends a turn.
    #[inline]
    pub fn post_answers(&self) {
        if !self.answers.borrow().is_empty() {
            self.answers.take().into_iter().for_each(|(client, mail)| self.post(&client, mail));
            self.flush();
        }
    }

    /// Runs `work` as nobody's own change, so that `NOLOOP` hides none of it.
    pub fn anonymously<T>(&self, work: impl FnOnce() -> T) -> T {
        let author = self.author.replace(0);
        let result = work();
        self.author.set(author);
        result
    }

    /// Wakes the workers that have mail.
    #[inline]
    pub fn flush(&self) {
        self.to_wake.borrow_mut().drain(..).for_each(|worker| self.inboxes[worker].wake());
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.flush();
    }
}
