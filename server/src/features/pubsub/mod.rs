//! Who listens to which channel, and delivery to them.

pub mod commands;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use herdless_protocol::Output;
use herdless_store::{ClientId, Glob};
use parking_lot::RwLock;

use crate::clients::client::{Client, Mail};
use crate::clients::outbox::Outbox;
use crate::clients::session::Session;

/// The three things that a client can subscribe to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    const ALL: [Topic; 3] = [Topic::Channel, Topic::Pattern, Topic::ShardChannel];
}

struct Audience {
    pattern: Option<Glob>,
    clients: BTreeMap<ClientId, Arc<Client>>,
}

#[derive(Default)]
pub struct Subscribers {
    /// By [`Topic`].
    audiences: RwLock<[BTreeMap<Box<[u8]>, Audience>; 3]>,
    /// The `K` of `notify-keyspace-events`.
    keyspace_events: AtomicBool,
    /// Its `E`.
    keyevent_events: AtomicBool,
}

impl Subscribers {
    pub fn choose_event_channels(&self, [keyspace, keyevent]: [bool; 2]) {
        self.keyspace_events.store(keyspace, Relaxed);
        self.keyevent_events.store(keyevent, Relaxed);
    }

    /// `pattern` is the compiled `name` of a [`Topic::Pattern`].
    pub fn subscribe(&self, session: &mut Session, topic: Topic, name: &[u8], pattern: Option<Glob>) {
        session.subscriptions[topic as usize].insert(name.into());
        let audiences = &mut self.audiences.write()[topic as usize];
        let audience =
            audiences.entry(name.into()).or_insert_with(|| Audience { pattern, clients: BTreeMap::new() });
        audience.clients.insert(session.client.id, session.client.clone());
    }

    /// Once this returns, no more messages of `name` are posted to the client.
    pub fn remove(&self, client: ClientId, topic: Topic, name: &[u8]) {
        let audiences = &mut self.audiences.write()[topic as usize];
        if let Some(audience) = audiences.get_mut(name) {
            audience.clients.remove(&client);
            if audience.clients.is_empty() {
                audiences.remove(name);
            }
        }
    }

    pub fn unsubscribe_all(&self, session: &mut Session) {
        for topic in Topic::ALL {
            for name in std::mem::take(&mut session.subscriptions[topic as usize]) {
                self.remove(session.client.id, topic, &name);
            }
        }
    }

    /// The names that have a subscriber.
    pub fn names(&self, topic: Topic) -> Vec<Box<[u8]>> {
        self.audiences.read()[topic as usize].keys().cloned().collect()
    }

    /// The clients that listen to something `wanted`.
    pub fn listeners(&self, wanted: impl Fn(Topic, &[u8]) -> bool) -> BTreeSet<ClientId> {
        let all = self.audiences.read();
        let audiences = Topic::ALL.into_iter().flat_map(|topic| {
            all[topic as usize].iter().map(move |(name, audience)| (topic, name, audience))
        });
        audiences
            .filter(|(topic, name, _)| wanted(*topic, name))
            .flat_map(|(.., audience)| audience.clients.keys().copied())
            .collect()
    }

    pub fn name_count(&self, topic: Topic) -> usize {
        self.audiences.read()[topic as usize].len()
    }

    pub fn subscriber_count(&self, topic: Topic, name: &[u8]) -> usize {
        self.audiences.read()[topic as usize].get(name).map_or(0, |audience| audience.clients.len())
    }
}

impl Outbox {
    /// Posts a message to this server's subscribers, and returns how many there were.
    pub fn publish(&self, sharded: bool, channel: &[u8], message: &[u8]) -> usize {
        let send = |audience: &Audience, items: &[&[u8]]| {
            let mut encoded = Output::default();
            items.iter().for_each(|item| encoded.bulk(item));
            let encoded = Arc::new(encoded.to_vec());
            audience
                .clients
                .values()
                .for_each(|client| self.post(client, Mail::Message(items.len(), encoded.clone())));
            audience.clients.len()
        };
        let [channels, patterns, shard_channels] = &*self.server.subscribers.audiences.read();
        if sharded {
            return shard_channels
                .get(channel)
                .map_or(0, |audience| send(audience, &[b"smessage", channel, message]));
        }
        let direct =
            channels.get(channel).map_or(0, |audience| send(audience, &[b"message", channel, message]));
        let matching = patterns
            .iter()
            .filter(|(_, audience)| audience.pattern.as_ref().is_some_and(|glob| glob.matches(channel)));
        direct
            + matching
                .map(|(name, audience)| send(audience, &[b"pmessage", name, channel, message]))
                .sum::<usize>()
    }

    /// Publishes a keyspace notification.
    pub fn publish_event(&self, db: usize, key: &[u8], event: &str) {
        let subscribers = &self.server.subscribers;
        if subscribers.keyspace_events.load(Relaxed) {
            self.publish(false, &[format!("__keyspace@{db}__:").as_bytes(), key].concat(), event.as_bytes());
        }
        if subscribers.keyevent_events.load(Relaxed) {
            self.publish(false, format!("__keyevent@{db}__:{event}").as_bytes(), key);
        }
    }
}
