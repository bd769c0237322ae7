//! Who may take a node out of the map, and when. Like the layout, this has no clock and no socket.
//!
//! The end of a lease does not prove that a node has stopped: an etcd that stalls ends them all. So a node without
//! one serves on while every node of its map confirms that it keeps to that version. No slot gets a second owner:
//!
//! - A node that has confirmed does not take the asker out for [`PROMISE_US`].
//! - Only a node of the map writes the next version, and it confirms nothing from then until it has read the outcome.
//!   So whoever goes by an earlier version has stopped that long after it.
//! - A node takes another out only once it has missed it for that long, while in the map itself, or knows it dead.
//! - A node outside the map writes only once all of them are missed, and one is dead, which ends the confirmations.

use std::collections::{HashMap, HashSet};

use crate::etcd::Revision;
use crate::{Layout, Node, Report, Seat};

/// How long a confirmation binds. All nodes must agree on it.
pub const PROMISE_US: u64 = 1_500_000;

/// One node's part in that.
#[derive(Default)]
pub struct Failsafe {
    version: u64,
    /// The ids in that version, if this node's is among them.
    members: HashSet<String>,
    /// A proposal may yet replace the map that was written at this revision.
    in_doubt: Option<Revision>,
    promised_until_us: HashMap<String, u64>,
    missed_since_us: HashMap<String, u64>,
    /// When time alone may change what [`Failsafe::next`] gives.
    pub recheck_us: Option<u64>,
}

impl Failsafe {
    /// Goes by a map that has just been read, and was last `modified` at that revision.
    pub fn adopt(&mut self, layout: &Layout, modified: Revision, myself: &Node) {
        let is_member = layout.seat(&myself.id).is_some();
        if !(is_member && self.members.contains(&myself.id)) && layout.version != self.version {
            self.missed_since_us.clear();
        }
        self.version = layout.version;
        self.members = layout.seats().filter(|_| is_member).map(|seat| seat.node.id.clone()).collect();
        self.promised_until_us.retain(|id, _| self.members.contains(id));
        self.in_doubt.take_if(|revision| *revision != modified);
    }

    /// The version that this node confirms, and may ask the others to.
    pub fn kept_version(&self) -> Option<u64> {
        (self.in_doubt.is_none() && !self.members.is_empty()).then_some(self.version)
    }

    /// Says whether this node keeps to `version`, and if so makes its promise to the node with the id `asker`.
    pub fn confirm(&mut self, asker: &str, version: u64, now_us: u64) -> bool {
        let confirms = self.kept_version() == Some(version) && self.members.contains(asker);
        if confirms {
            self.promised_until_us.insert(asker.into(), now_us + PROMISE_US);
        }
        confirms
    }

    /// What this node may propose in place of the `layout` that it has adopted. The nodes that are not `registered`
    /// stay in it for as long as they may be serving. A node is `dead` if its address is no longer its own.
    pub fn next(
        &mut self,
        layout: &Layout,
        (registered, dead): (&[Seat], &[Node]),
        writer: (&Node, &Report),
        now_us: u64,
    ) -> Option<Layout> {
        let mut missed: Vec<&Seat> = layout.seats_besides(registered).collect();
        let is_member = !self.members.is_empty();
        let is_abandoned = missed.len() == layout.seats().count() && (missed.is_empty() || !dead.is_empty());
        self.recheck_us = (!missed.is_empty()).then_some(now_us + PROMISE_US);
        missed.retain(|_| is_member || is_abandoned);
        self.missed_since_us.retain(|id, _| missed.iter().any(|seat| seat.node.id == *id));
        missed.retain(|Seat { node, .. }| {
            let since_us = *self.missed_since_us.entry(node.id.clone()).or_insert(now_us);
            let waited_us = if dead.contains(node) { 0 } else { since_us + PROMISE_US };
            let due_us = waited_us.max(self.promised_until_us.get(&node.id).copied().unwrap_or(0));
            self.recheck_us = self.recheck_us.min(Some(due_us));
            now_us < due_us
        });
        let may_write = is_member || is_abandoned && missed.is_empty();
        let alive: Vec<Seat> = registered.iter().chain(missed).cloned().collect();
        let next = may_write.then(|| layout.next(&alive, Some(writer))).flatten();
        // Writing the same map again settles a proposal whose fate is unknown.
        next.or_else(|| self.in_doubt.map(|_| layout.clone()))
    }

    /// To be called with no confirmation since [`Failsafe::next`], before its result is sent to etcd.
    pub fn propose(&mut self, modified: Revision) {
        self.in_doubt = Some(modified);
    }
}
