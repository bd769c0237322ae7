//! Who listens to which channel, and delivery to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use dashmap::DashMap;
use herdless_protocol::Output;
use herdless_store::{ClientId, Glob};
use parking_lot::{Mutex, RwLock};

use super::client::{Client, Mail};
use super::outbox::Outbox;

/// The three things that a client can subscribe to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub const ALL: [Topic; 3] = [Topic::Channel, Topic::Pattern, Topic::ShardChannel];
}

type Audience = BTreeMap<ClientId, Arc<Client>>;
type Patterns = BTreeMap<Box<[u8]>, (Glob, Audience)>;
type Channels = DashMap<Box<[u8]>, Audience, foldhash::fast::RandomState>;

#[derive(Default)]
pub struct Subscribers {
    channels: Channels,
    shard_channels: Channels,
    /// Each message is tried against all of these, so they lie together.
    patterns: RwLock<Patterns>,
    /// Held while a message is posted, so that all subscribers see one order.
    posting: Mutex<()>,
}

impl Subscribers {
    fn channels(&self, topic: Topic) -> Option<&Channels> {
        match topic {
            Topic::Channel => Some(&self.channels),
            Topic::ShardChannel => Some(&self.shard_channels),
            Topic::Pattern => None,
        }
    }

    /// `pattern` is the compiled `name` of a [`Topic::Pattern`].
    pub fn subscribe(&self, client: &Arc<Client>, topic: Topic, name: &[u8], pattern: Option<Glob>) {
        let join = |audience: &mut Audience| drop(audience.insert(client.id, client.clone()));
        if let Some(channels) = self.channels(topic) {
            join(&mut channels.entry(name.into()).or_default());
        } else if let Some(pattern) = pattern {
            join(&mut self.patterns.write().entry(name.into()).or_insert((pattern, Audience::new())).1);
        }
    }

    /// Once this returns, no more messages of `name` are posted to the client.
    pub fn remove(&self, client: ClientId, topic: Topic, name: &[u8]) {
        let empties = |audience: &mut Audience| audience.remove(&client).is_some() && audience.is_empty();
        if let Some(channels) = self.channels(topic) {
            channels.remove_if_mut(name, |_, audience| empties(audience));
        } else {
            let mut patterns = self.patterns.write();
            if patterns.get_mut(name).is_some_and(|(_, audience)| empties(audience)) {
                patterns.remove(name);
            }
        }
    }

    fn for_each(&self, topic: Topic, mut visit: impl FnMut(&[u8], &Audience)) {
        match self.channels(topic) {
            Some(channels) => channels.iter().for_each(|channel| visit(channel.key(), channel.value())),
            None => self.patterns.read().iter().for_each(|(name, (_, audience))| visit(name, audience)),
        }
    }

    /// The names that have a subscriber, in order.
    pub fn names(&self, topic: Topic) -> Vec<Box<[u8]>> {
        let mut names = Vec::new();
        self.for_each(topic, |name, _| names.push(name.into()));
        names.sort_unstable();
        names
    }

    /// The clients that listen to something `wanted`.
    pub fn listeners(&self, wanted: impl Fn(Topic, &[u8]) -> bool) -> BTreeSet<ClientId> {
        let mut found = BTreeSet::new();
        for topic in Topic::ALL {
            self.for_each(topic, |name, audience| {
                if wanted(topic, name) {
                    found.extend(audience.keys());
                }
            });
        }
        found
    }

    pub fn name_count(&self, topic: Topic) -> usize {
        self.channels(topic).map_or_else(|| self.patterns.read().len(), Channels::len)
    }

    /// Of a channel or a shard channel.
    pub fn subscriber_count(&self, topic: Topic, name: &[u8]) -> usize {
        self.channels(topic).and_then(|channels| channels.get(name)).map_or(0, |audience| audience.len())
    }

    /// Posts a message to this server's subscribers, and returns how many there were.
    pub fn publish(&self, outbox: &Outbox, sharded: bool, channel: &[u8], message: &[u8]) -> usize {
        let (channels, kind): (_, &[u8]) =
            if sharded { (&self.shard_channels, b"smessage") } else { (&self.channels, b"message") };
        let (direct, patterns) = (channels.get(channel), self.patterns.read());
        let (mut posting, mut receivers) = (None, 0);
        let mut send = |audience: &Audience, items: &[&[u8]]| {
            let mut encoded = Output::default();
            items.iter().for_each(|item| encoded.bulk(item));
            let encoded = Bytes::from(encoded.to_vec());
            posting.get_or_insert_with(|| self.posting.lock());
            audience
                .values()
                .for_each(|client| outbox.post(client, Mail::Message(items.len(), encoded.clone())));
            receivers += audience.len();
        };
        direct.iter().for_each(|audience| send(audience, &[kind, channel, message]));
        for (name, (_, audience)) in
            patterns.iter().filter(|(_, (glob, _))| !sharded && glob.matches(channel))
        {
            send(audience, &[b"pmessage", name, channel, message]);
        }
        receivers
    }

    /// Publishes a keyspace notification.
    pub fn publish_event(
        &self,
        outbox: &Outbox,
        db: usize,
        key: &[u8],
        event: &str,
        [to_keyspace, to_keyevent]: [bool; 2],
    ) {
        if to_keyspace {
            let channel = [format!("__keyspace@{db}__:").as_bytes(), key].concat();
            self.publish(outbox, false, &channel, event.as_bytes());
        }
        if to_keyevent {
            self.publish(outbox, false, format!("__keyevent@{db}__:{event}").as_bytes(), key);
        }
    }
}
