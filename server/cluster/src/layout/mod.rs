//! The map: primaries, replicas, spares and moves. It is a pure state machine, with no clock and no socket.
//!
//! ```text
//! the layout + who is alive + the writer's report on itself  --Layout::next-->  the next version
//! ```
//!
//! | a slot changes hands by | written by | the new owner has |
//! |---|---|---|
//! | a move | the old owner, which has stopped and sent everything | all keys |
//! | a hand-over | the primary, which has stopped and whose replica has caught up | all keys |
//! | a failover | any node of the map, once the primary has surely stopped | what a replica in sync had |
//! | a loss | likewise, if no replica was in sync | nothing: the slot is marked `emptying` |

mod moves;
mod plan;
mod roles;

use serde::{Deserialize, Serialize};

use crate::{Address, Node, Slot, SlotSet};

/// What a node says of itself besides its address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// Nodes with the same one may fail together.
    pub host: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tls_port: Option<u16>,
    /// How many it wants each primary to have.
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub leaving: bool,
}

/// A node in the layout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    #[serde(flatten)]
    pub node: Node,
    #[serde(default, skip_serializing_if = "is_default")]
    pub profile: Profile,
}

impl Seat {
    /// Where a client reaches it that does, or does not, speak TLS.
    pub fn address(&self, is_tls: bool) -> Address {
        let Address { host, port } = self.node.address.clone();
        Address { host, port: self.profile.tls_port.filter(|_| is_tls).unwrap_or(port) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    #[serde(flatten)]
    pub seat: Seat,
    /// Its primary acknowledges no write that it lacks, so it may take over. Only the primary sets this.
    pub in_sync: bool,
}

/// A primary with its slots and replicas.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    #[serde(flatten)]
    pub primary: Seat,
    pub slots: SlotSet,
    /// The stored format requires it. It means nothing once the nodes that wrote the first format are gone.
    giving_up: SlotSet,
    /// Slots that it got with no keys. What its nodes still have of them is out of date.
    #[serde(default, skip_serializing_if = "is_default")]
    pub emptying: SlotSet,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Vec<Replica>,
    /// There are too few nodes for it, so it gives its slots to the other shards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retiring: bool,
}

impl Shard {
    fn new(primary: Seat) -> Shard {
        let (slots, giving_up, emptying) = Default::default();
        Shard { primary, slots, giving_up, emptying, replicas: Vec::new(), retiring: false }
    }

    /// The primary first.
    pub fn seats(&self) -> impl Iterator<Item = &Seat> {
        [&self.primary].into_iter().chain(self.replicas.iter().map(|replica| &replica.seat))
    }

    /// Those that are not leaving.
    pub fn staying_replicas(&self) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(|replica| !replica.seat.profile.leaving)
    }

    /// The replica to which a primary that is leaving may now hand over.
    pub fn successor(&self) -> Option<&Seat> {
        let is_due = self.primary.profile.leaving && self.staying_replicas().all(|replica| replica.in_sync);
        self.staying_replicas().next().filter(|_| is_due).map(|replica| &replica.seat)
    }

    /// Whether it is to keep slots.
    fn is_open(&self) -> bool {
        !self.retiring && (!self.primary.profile.leaving || self.staying_replicas().next().is_some())
    }
}

/// Slots on their way between two primaries. They are the first one's until it reports them as sent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The version that began it.
    pub since: u64,
    pub from: String,
    pub to: String,
    pub slots: SlotSet,
}

/// What a primary vouches for, as of the version that it last adopted. It is bound by that until it adopts another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The ids of the replicas that are [`Replica::in_sync`].
    pub in_sync: Vec<String>,
    /// Neither it nor those replicas have old keys of [`Shard::emptying`].
    pub emptied: bool,
    /// Moves whose slots it has stopped serving, and whose receiver has everything.
    pub sent: Vec<Move>,
    /// It has stopped serving, and its [`Shard::successor`] has everything.
    pub handed_over: bool,
    /// It has waited long enough for a replica. Its writes need this many.
    pub needs_replicas: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// Rises with each change.
    pub version: u64,
    /// The first version that was stored in the second format; 0 in the first, which had primaries and slots only.
    #[serde(default, skip_serializing_if = "is_default")]
    since: u64,
    #[serde(rename = "members")]
    pub shards: Vec<Shard>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spares: Vec<Seat>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub moves: Vec<Move>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Layout {
    /// The map of a fixed list, whose order does not matter.
    pub fn fixed(addresses: &[Address]) -> Layout {
        let shard = |address: &Address| {
            Shard::new(Seat { node: Node::fixed(address.clone()), profile: Profile::default() })
        };
        let mut layout =
            Layout { version: 1, shards: addresses.iter().map(shard).collect(), ..Layout::default() };
        layout.shards.sort_by(|one, other| one.primary.node.address.cmp(&other.primary.node.address));
        layout.assign_lost_slots();
        layout
    }

    pub fn seats(&self) -> impl Iterator<Item = &Seat> {
        self.shards.iter().flat_map(Shard::seats).chain(&self.spares)
    }

    /// Those whose node is none of the `others`.
    pub fn seats_besides<'a>(&'a self, others: &'a [Seat]) -> impl Iterator<Item = &'a Seat> {
        self.seats().filter(|seat| others.iter().all(|other| other.node != seat.node))
    }

    pub fn seat(&self, id: &str) -> Option<&Seat> {
        self.seats().find(|seat| seat.node.id == id)
    }

    /// The shard whose primary `node` is.
    pub fn led_by(&self, node: &Node) -> Option<&Shard> {
        self.shards.iter().find(|shard| shard.primary.node.id == node.id)
    }

    /// The shard whose replica `node` is.
    pub fn followed_by(&self, node: &Node) -> Option<(&Shard, &Replica)> {
        self.shards.iter().find_map(|shard| {
            Some((shard, shard.replicas.iter().find(|replica| replica.seat.node.id == node.id)?))
        })
    }

    pub fn owner(&self, slot: Slot) -> Option<&Seat> {
        self.shards.iter().find(|shard| shard.slots.contains(slot)).map(|shard| &shard.primary)
    }

    /// The slots that `node` may serve, once it has no old keys of them. While a replica that could take over might
    /// still have such keys, the slot waits.
    pub fn servable_by(&self, node: &Node) -> SlotSet {
        let Some(shard) = self.led_by(node) else { return SlotSet::default() };
        let slots = shard.slots.clone();
        if shard.replicas.iter().any(|replica| replica.in_sync) { slots - &shard.emptying } else { slots }
    }
}
