//! Where the store's changes go: into the journal, a move's tracker, and other connections' mail.
//!
//! A thread gathers a command's records by itself, and adds them as one frame before it lets go of their keys, so the
//! journal has the order in which the changes were seen.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use herdless_store::{Answer, ClientId, Event, Hint, Keyspace, Listener, Mutation, TagNames};

use super::Replication;
use super::journal::encode;
use super::primary::history::Source;
use crate::platform::text::random_id;
use crate::shared::Shared;
use crate::shared::client::Mail;
use crate::shared::outbox::Outbox;

/// A larger buffer is not kept for the next command.
const MAX_SPARE_BYTES: usize = 1 << 20;

struct Mailer {
    shared: Arc<Shared>,
    replication: Arc<Replication>,
    outbox: Rc<Outbox>,
    /// The running command's records.
    frame: RefCell<Vec<u8>>,
}

impl Replication {
    /// A handle on the store for one thread, with the outbox that its consequences go through.
    pub fn keyspace(self: &Arc<Replication>, worker: Option<usize>) -> (Keyspace<'static>, Rc<Outbox>) {
        let shared = self.shared.clone();
        let outbox = Rc::new(Outbox::new(shared.inboxes.clone(), worker));
        let listener =
            Mailer { shared, replication: self.clone(), outbox: outbox.clone(), frame: RefCell::default() };
        let mut keyspace = Keyspace::owning(&self.shared.store, Rc::new(listener), rand::random());
        keyspace.set_thread(worker.unwrap_or(0));
        keyspace.set_time(self.shared.clock.now());
        (keyspace, outbox)
    }
}

impl Listener for Mailer {
    fn author(&self) -> ClientId {
        self.outbox.author.get()
    }

    fn anonymously(&self, work: &mut dyn FnMut()) {
        self.outbox.anonymously(work);
    }

    fn journal(&self, mutation: Mutation<'_>) {
        encode::mutation(&mut self.frame.borrow_mut(), mutation);
    }

    fn seal_journal(&self, is_whole: bool) {
        let (mut frame, mut history) = (self.frame.borrow_mut(), self.replication.history.lock());
        if is_whole {
            history.write_frame(&frame);
            history.changed_through = history.backlog.end();
            history.wake_readers(&self.outbox);
        } else if history.source == Source::Own {
            tracing::error!("a command ended before it was journalled, so all replicas must sync anew");
            let end = history.backlog.end();
            history.restart((random_id(), end), Source::Own);
        }
        drop(history);
        frame.clear();
        frame.shrink_to(MAX_SPARE_BYTES);
    }

    fn tap(&self, mutation: Mutation<'_>, is_edit: bool) {
        self.replication.changes.note(mutation, is_edit);
    }

    fn answer(&self, waiter: ClientId, answer: Answer, tags: &TagNames) {
        // A client leaves its queue before it leaves the registry.
        let Some(client) = self.shared.clients.get(waiter) else { return };
        if answer.as_ref().is_ok_and(|(verdict, _)| verdict.hint == Hint::Use) {
            self.outbox.post_after_turn(client, Mail::Answer(answer, tags.clone()));
        } else {
            self.outbox.post(&client, Mail::Answer(answer, tags.clone()));
        }
    }

    fn event(&self, db: usize, key: &[u8], event: Event) {
        self.shared.subscribers.publish_event(
            &self.outbox,
            db,
            key,
            event.1,
            self.shared.settings().event_channels,
        );
    }

    fn invalidate(&self, tracker: ClientId, key: &[u8]) {
        self.shared.trackers.invalidate_read(&self.outbox, tracker, key);
    }

    fn untrack(&self, tracker: ClientId, key: &[u8]) {
        self.outbox.anonymously(|| self.shared.trackers.invalidate_read(&self.outbox, tracker, key));
    }

    fn changed(&self, key: &[u8]) {
        self.shared.trackers.gather_broadcast(&self.outbox, key);
    }

    fn ready(&self, db: usize, key: &[u8]) {
        let mut ready = self.outbox.ready.borrow_mut();
        if ready.back().is_none_or(|last| (last.0, &*last.1) != (db, key)) {
            ready.push_back((db, key.into()));
        }
        self.outbox.has_follow_up.set(true);
    }

    fn awaited_key_expired(&self, blocked: ClientId) {
        if let Some(client) = self.shared.clients.get(blocked) {
            self.outbox.post(&client, Mail::Wake);
        }
    }

    fn is_connected(&self, client: ClientId) -> bool {
        self.shared.clients.get(client).is_some()
    }

    fn discard(&self, garbage: Box<dyn Any + Send>) {
        self.shared.janitor.discard(garbage);
    }
}
