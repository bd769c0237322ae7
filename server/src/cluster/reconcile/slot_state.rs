//! What this node has of each slot, and what it has told the cluster.
//!
//! ```text
//! empty -> imported -> expected -> served -> paused -> lost: unclean -> empty
//!             \-> unclean, if the move fails     \-> served, likewise
//! ```

use herdless_cluster::{Move, Report, SlotSet};

use super::in_sync::InSyncTracker;
use crate::cluster::ownership::{Ownership, Service, View};
use crate::replication::primary::acks::Quorum;

/// The latest attempt at one move.
#[derive(Default)]
pub struct Import {
    pub planned: Move,
    pub attempt: i64,
    pub received_bytes: usize,
    /// The start of a frame.
    pub unread: Vec<u8>,
    /// What this node's replicas must meet to have all that has come.
    pub quorum: Option<Quorum>,
    /// The giver has stopped, and everything is here.
    pub is_complete: bool,
}

impl Import {
    /// The slots in which it may have left keys.
    pub fn spoiled(&self) -> SlotSet {
        if self.received_bytes > 0 { self.planned.slots.clone() } else { SlotSet::default() }
    }
}

/// How far the old keys of the slots that came empty are gone.
#[derive(Default, PartialEq, Eq)]
pub enum Emptying {
    #[default]
    Here,
    /// They have yet to hear of it.
    OnReplicas(Quorum),
    Done,
}

#[derive(Default)]
pub struct SlotState {
    /// Rises with each change of role, under the whole keyspace.
    pub term: u64,
    /// What the map lets this node serve.
    pub allowed: SlotSet,
    /// Slots whose keys and leases here are out of date.
    pub unclean: SlotSet,
    pub readable: SlotSet,
    /// What the map is about to let it serve.
    pub due: SlotSet,
    pub imports: Vec<Import>,
    /// Paused while their last changes are sent.
    pub pausing: SlotSet,
    /// These and the next are paused until the map has decided, since a proposal of this node's may be under way.
    pub sent: Vec<Move>,
    /// The replica that has caught up, to take this node's place.
    pub handed_to: Option<String>,
    /// Whether either has gone into a proposal under the present version.
    pub is_reported: bool,
    pub in_sync: InSyncTracker,
    pub emptying: Emptying,
    pub needs_replicas: Option<usize>,
    /// As commands have it.
    pub service: Service,
}

impl SlotState {
    /// The slots whose keys here are the cluster's.
    pub fn kept(&self) -> SlotSet {
        self.allowed.clone() - &self.unclean
    }

    /// Ends the attempt at a move here, and has what it has brought dropped.
    pub fn abandon_import(&mut self, planned: &Move) {
        for import in self.imports.extract_if(.., |import| import.planned == *planned) {
            self.unclean = import.spoiled() | &self.unclean;
        }
    }

    pub fn publish(&mut self, ownership: &Ownership, now_us: u64) {
        let stopped = if self.handed_to.is_some() { SlotSet::all() } else { self.pausing.clone() };
        let paused = self.sent.iter().fold(stopped, |all, sent| all | &sent.slots) & &self.kept();
        let arrived = self.imports.iter().filter(|import| import.is_complete);
        let expected =
            arrived.fold(self.due.clone(), |all, import| all | &import.planned.slots) - &self.kept();
        let service =
            Service { served: self.kept() - &paused, readable: self.readable.clone(), paused, expected };
        let held = |service: &Service| service.paused.clone() | &service.expected;
        if !(held(&service) - &held(&self.service)).is_empty() {
            ownership.begin_hold(now_us);
        }
        if service != self.service {
            ownership.set_service(&service);
            self.service = service;
        }
    }

    pub fn report(&self, view: &View) -> Report {
        let Some(shard) = view.own_shard() else { return Report::default() };
        Report {
            in_sync: self.in_sync.in_sync(shard),
            emptied: self.emptying == Emptying::Done,
            sent: self.sent.clone(),
            handed_over: self.handed_to.is_some(),
            needs_replicas: self.needs_replicas,
        }
    }
}
