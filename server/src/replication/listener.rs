//! Turns what happens in the store into mail.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

use herdless_store::{Answer, ClientId, Event, Listener, Mutation, TagNames};

use crate::exec::Server;
use crate::shared::client::Mail;
use crate::shared::outbox::Outbox;
use crate::shared::topics::Subscribers;
use crate::shared::trackers::Trackers;

struct Mailer {
    server: Arc<Server>,
    outbox: Rc<Outbox>,
}

pub fn listener(server: Arc<Server>, outbox: Rc<Outbox>) -> Rc<dyn Listener> {
    Rc::new(Mailer { server, outbox })
}

impl Listener for Mailer {
    fn author(&self) -> ClientId {
        self.outbox.author.get()
    }

    fn anonymously(&self, work: &mut dyn FnMut()) {
        self.outbox.anonymously(work);
    }

    fn journal(&self, mutation: Mutation<'_>) {
        (self.server.hooks.journal)(&self.server, &self.outbox, mutation);
    }

    fn seal_journal(&self, is_whole: bool) {
        (self.server.hooks.seal_journal)(&self.server, &self.outbox, is_whole);
    }

    fn tap(&self, mutation: Mutation<'_>) {
        self.server.router.get().into_iter().for_each(|router| router.note_change(mutation));
    }

    fn answer_with_tags(&self, waiter: ClientId, answer: Answer, tags: &TagNames) {
        // A client leaves its queue before it leaves the registry.
        if let Some(client) = self.server.clients.get(waiter) {
            self.outbox.post(&client, Mail::Answer(answer, tags.clone()));
        }
    }

    fn event(&self, db: usize, key: &[u8], event: Event) {
        self.server.part::<Subscribers>().publish_event(&self.outbox, db, key, event.1);
    }

    fn invalidate(&self, tracker: ClientId, key: &[u8]) {
        self.server.part::<Trackers>().invalidate_read(&self.outbox, tracker, key);
    }

    fn untrack(&self, tracker: ClientId, key: &[u8]) {
        self.outbox
            .anonymously(|| self.server.part::<Trackers>().invalidate_read(&self.outbox, tracker, key));
    }

    fn changed(&self, key: &[u8]) {
        self.server.part::<Trackers>().gather_broadcast(&self.outbox, key);
    }

    fn ready(&self, db: usize, key: &[u8]) {
        let mut ready = self.outbox.ready.borrow_mut();
        if ready.back().is_none_or(|last| (last.0, &*last.1) != (db, key)) {
            ready.push_back((db, key.into()));
        }
        self.outbox.has_follow_up.set(true);
    }

    fn awaited_key_expired(&self, blocked: ClientId) {
        if let Some(client) = self.server.clients.get(blocked) {
            self.outbox.post(&client, Mail::KeyExpired);
        }
    }

    fn is_connected(&self, client: ClientId) -> bool {
        self.server.clients.get(client).is_some()
    }

    fn discard(&self, garbage: Box<dyn Any + Send>) {
        self.server.janitor.discard(garbage);
    }
}
