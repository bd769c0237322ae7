//! A primary's replicas by name. A cluster promotes only the replicas that it knows to have every acknowledged
//! write, so there it is not enough that any `write-acks` of them have one.

use super::history::History;
use crate::shared::outbox::Outbox;

/// The default is that of a node which is no primary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roster {
    pub own_name: String,
    /// Those that may follow.
    pub members: Vec<String>,
    /// A write is confirmed only once each of these has it.
    pub awaited: Vec<String>,
    /// How many of those would take over if this node died now. `None` if it has nothing that they would need.
    pub heirs: Option<usize>,
}

impl Roster {
    /// The replica's name, if it may follow. A process that has restarted at a primary's address has another name,
    /// and so cannot empty that primary's replicas.
    pub fn admit(&self, replica: &[u8], primary: &[u8]) -> Option<String> {
        let member = self.members.iter().find(|member| member.as_bytes() == replica);
        member.filter(|_| self.own_name.as_bytes() == primary).cloned()
    }
}

impl History {
    pub fn set_roster(&mut self, roster: Roster, outbox: &Outbox) {
        if self.roster.as_ref() != Some(&roster) {
            let has_left = |name: &String| !roster.members.contains(name);
            self.drop_readers(|reader| {
                reader.name.as_ref().is_some_and(has_left).then_some("the map has another role for it")
            });
            self.roster = Some(roster);
            self.publish_awaiting();
            self.release_waiters(outbox);
        }
    }

    /// How far the replica of this name has come, if it is connected and has had its dump.
    pub fn acked_by(&self, name: &str) -> Option<u64> {
        self.replicas().find(|replica| replica.name.as_deref() == Some(name))?.acked
    }

    /// Whether every replica that may take over has the journal up to `offset`.
    pub(super) fn is_on_all_awaited(&self, offset: u64) -> bool {
        self.roster.iter().flat_map(|roster| &roster.awaited).all(|name| self.acked_by(name) >= Some(offset))
    }

    /// Whether the writes up to `offset` may be answered, if each needs so many `replicas`.
    pub fn is_confirmed(&self, offset: u64, replicas: usize) -> bool {
        let Some(roster) = &self.roster else { return self.count_at(offset) >= replicas };
        self.confirmed_through >= Some(offset)
            || roster.heirs.is_none_or(|heirs| heirs >= replicas) && self.is_on_all_awaited(offset)
    }

    /// What has been confirmed stays so for a connection whose turn comes after its replica has taken over.
    pub fn note_confirmations(&mut self) {
        let Some(roster) = &self.roster else { return };
        if roster.heirs >= Some(self.options.write_acks.unwrap_or(0)) {
            let least = roster.awaited.iter().map(|name| self.acked_by(name)).min().flatten();
            self.confirmed_through = self.confirmed_through.max(least);
        }
    }
}
