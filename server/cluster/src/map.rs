//! The map of a fixed list, or of a cluster in which some node knows no [`Layout`](crate::Layout): slots move empty.
//!
//! A slot moves between live nodes in two versions of the map, so that it is never served twice:
//!
//! ```text
//! version   A.slots   A.giving_up   B.slots   who may serve it
//!    1         s           -           -      A
//!    2         -           s           s      A, until it sees this version
//!    3         -           -           s      B; only A writes this version, once it has stopped
//! ```

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Address, SLOTS, Slot, SlotSet};

/// A server, for as long as it is in the cluster without a break.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// 40 hexadecimal digits.
    pub id: String,
    pub address: Address,
}

impl Node {
    /// A node whose id follows from its address, so that all readers of a fixed list agree on it.
    pub fn fixed(address: Address) -> Node {
        Node::with_id(&Sha256::digest(address.to_string())[..20], address)
    }

    pub(crate) fn with_id(id: &[u8], address: Address) -> Node {
        Node { id: id.iter().map(|byte| format!("{byte:02x}")).collect(), address }
    }
}

/// A node with its share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    #[serde(flatten)]
    pub node: Node,
    /// The slots for which clients are sent here.
    pub slots: SlotSet,
    /// Slots that were its own, and that it may still be serving.
    pub giving_up: SlotSet,
}

/// Who owns what.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlotMap {
    /// Rises with each change.
    pub version: u64,
    pub members: Vec<Member>,
}

impl SlotMap {
    /// The map of a fixed list, whose order does not matter.
    pub fn fixed(addresses: &[Address]) -> SlotMap {
        let mut nodes: Vec<Node> = addresses.iter().cloned().map(Node::fixed).collect();
        nodes.sort_by(|one, other| one.address.cmp(&other.address));
        SlotMap::default().next(&nodes, None).unwrap_or_default()
    }

    pub fn member(&self, node: &Node) -> Option<&Member> {
        self.members.iter().find(|member| member.node.id == node.id)
    }

    pub fn owner(&self, slot: Slot) -> Option<&Node> {
        self.members.iter().find(|member| member.slots.contains(slot)).map(|member| &member.node)
    }

    /// The slots that `node` owns and that their earlier owners have given up.
    pub fn servable_by(&self, node: &Node) -> SlotSet {
        let owned = self.member(node).map(|member| member.slots.clone()).unwrap_or_default();
        self.members.iter().fold(owned, |slots, member| slots - &member.giving_up)
    }

    /// The next version, unless this one is right for the nodes that are `alive`.
    /// `writer` vouches that it serves no more than this version allows it.
    ///
    /// A node waits outside while another has its address. So one that restarts takes over exactly
    /// its own earlier slots, once its earlier lease has ended.
    pub fn next(&self, alive: &[Node], writer: Option<&Node>) -> Option<SlotMap> {
        let mut members = self.members.clone();
        members.retain(|member| alive.contains(&member.node));
        for member in members.iter_mut().filter(|member| Some(&member.node) == writer) {
            member.giving_up = SlotSet::default();
        }
        for node in alive {
            if members.iter().all(|member| member.node.address != node.address) {
                let (slots, giving_up) = Default::default();
                members.push(Member { node: node.clone(), slots, giving_up });
            }
        }
        balance(&mut members);
        (members != self.members).then(|| SlotMap { version: self.version + 1, members })
    }
}

/// Makes all shares equal to within one slot, and moves as few slots as that takes.
fn balance(members: &mut [Member]) {
    let count = members.len();
    let mut largest_first: Vec<&mut Member> = members.iter_mut().collect();
    largest_first.sort_by_cached_key(|member| Reverse(member.slots.len()));
    // The odd slots stay with those who have the most already.
    let share = |rank: usize| SLOTS / count + usize::from(rank < SLOTS % count);
    let mut free = SlotSet::all();
    for (rank, member) in largest_first.iter_mut().enumerate() {
        let surplus: SlotSet = member.slots.iter().skip(share(rank)).collect();
        member.slots = member.slots.clone() - &surplus;
        member.giving_up = surplus | &member.giving_up;
        free = free - &member.slots;
    }
    let mut free = free.iter();
    for (rank, member) in largest_first.iter_mut().enumerate() {
        let gained: SlotSet = free.by_ref().take(share(rank) - member.slots.len()).collect();
        member.slots = gained | &member.slots;
    }
}
