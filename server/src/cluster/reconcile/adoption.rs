//! Going by a new version of the map. A node may skip versions, but none that waited for its word.

use std::sync::atomic::Ordering::Relaxed;

use herdless_cluster::{Layout, Node, Seat, SlotSet, key_slot};
use herdless_store::Keyspace;

use super::reroute_clients;
use super::slot_state::{Emptying, SlotState};
use crate::cluster::member::Member;
use crate::cluster::ownership::View;
use crate::replication::role;
use crate::replication::role::Credentials;
use crate::shared::keyspace_lock::Permit;
use crate::shared::outbox::Outbox;

#[derive(PartialEq)]
enum Role<'a> {
    Primary,
    /// Of the node with this id.
    Replica(&'a str),
    Spare,
}

fn role_in(view: &View) -> Role<'_> {
    match view.layout.followed_by(&view.myself) {
        Some((shard, _)) => Role::Replica(&shard.primary.node.id),
        None if view.own_shard().is_some() => Role::Primary,
        None => Role::Spare,
    }
}

struct Adoption<'a> {
    member: &'a Member,
    keyspace: &'a mut Keyspace<'static>,
    outbox: &'a Outbox,
    permit: &'a Permit,
    state: &'a mut SlotState,
    before: &'a View,
    view: &'a View,
}

pub fn adopt(member: &Member, layout: &Layout, myself: &Node) {
    // Once the server has stopped, nothing is served anyway.
    let Some(permit) = member.shared.keyspace_lock.outwait_alone() else { return };
    let ((mut keyspace, outbox), mut state) = (member.replication.keyspace(None), member.state.lock());
    let (before, view) = (member.ownership.view(), member.ownership.set_view(layout.clone(), myself.clone()));
    member.peers.follow(&view);
    let (keyspace, state) = (&mut keyspace, &mut *state);
    Adoption { member, keyspace, outbox: &outbox, permit: &permit, state, before: &before, view: &view }
        .run();
    keyspace.finish();
}

impl Adoption<'_> {
    fn run(mut self) {
        let (View { layout, myself }, now) = (self.view, self.member.shared.clock.now());
        let (kept, readable, allowed) =
            (self.state.kept(), self.state.readable.clone(), layout.servable_by(myself));
        let (lost, gained) = (kept - &allowed, allowed.clone() - &self.state.allowed);
        let changes_role = self.before.myself != *myself || role_in(self.before) != role_in(self.view);
        if changes_role {
            let (term, service) = (self.state.term + 1, std::mem::take(&mut self.state.service));
            *self.state = SlotState { term, service, ..SlotState::default() };
            // Waiters are answered without a permit, and must get nothing from here on.
            self.member.publish(self.state);
            self.change_role();
        } else {
            self.state.unclean = lost.clone() | &self.state.unclean;
            self.end_moves(&gained);
        }
        if self.view.own_shard().is_some_and(|shard| !(gained.clone() & &shard.emptying).is_empty()) {
            self.member.replication.count_tokens_from(now.unix_us.max(0) as u64);
        }
        self.take_slots(allowed);
        self.member.publish(self.state);
        self.state.in_sync.adopt(self.view, &mut self.member.replication.history.lock(), self.outbox);
        let withdrawn = (readable - &self.state.readable) | &lost;
        if !withdrawn.is_empty() {
            herdless_store::slots::disown_observers(self.keyspace, |key| withdrawn.contains(key_slot(key)));
            reroute_clients(&self.member.shared);
        }
        self.log(lost.len(), gained.len());
    }

    fn change_role(&mut self) {
        let View { layout, myself } = self.view;
        let is_same_node = self.before.myself == *myself;
        if let Some((shard, replica)) = layout.followed_by(myself) {
            return self.follow(&shard.primary, &replica.seat);
        }
        let was_replica = self.member.shared.store.is_replica();
        role::promote(&self.member.replication, self.keyspace, self.permit);
        match self.view.own_shard() {
            Some(shard) if was_replica && is_same_node => {
                self.state.unclean = SlotSet::all() - &(shard.slots.clone() - &shard.emptying);
            }
            // Its last writes, which are safe with the others, have yet to be answered.
            None if is_same_node && self.member.is_leaving.load(Relaxed) => {}
            _ => role::forget_keys(&self.member.replication, self.keyspace, self.permit),
        }
    }

    fn follow(&mut self, primary: &Seat, own: &Seat) {
        let uses_tls = self.member.shared.settings().cluster.uses_tls;
        let credentials = Credentials {
            own_name: own.node.id.clone(),
            primary_name: primary.node.id.clone(),
            port: own.address(uses_tls).port,
        };
        let primary = primary.address(uses_tls);
        role::follow(&self.member.replication, self.keyspace, self.permit, primary, Some(credentials));
    }

    /// Settles the moves and the hand-over that the map no longer has.
    fn end_moves(&mut self, gained: &SlotSet) {
        let (layout, shard) = (&self.view.layout, self.view.own_shard());
        let warm = shard.map(|shard| gained.clone() - &shard.emptying).unwrap_or_default();
        let SlotState { imports, unclean, sent, handed_to, .. } = &mut *self.state;
        for import in imports.extract_if(.., |import| !layout.moves.contains(&import.planned)) {
            let useless = if import.is_complete { import.spoiled() - &warm } else { import.spoiled() };
            *unclean = useless | unclean;
        }
        sent.retain(|sent| layout.moves.contains(sent));
        let successor = shard.and_then(|shard| shard.successor()).map(|seat| &seat.node.id);
        handed_to.take_if(|heir| Some(&*heir) != successor);
    }

    fn take_slots(&mut self, allowed: SlotSet) {
        let View { layout, myself } = self.view;
        let followed =
            layout.followed_by(myself).filter(|(_, replica)| replica.in_sync).map(|(shard, _)| shard);
        let inherited = followed.filter(|shard| shard.successor().is_some_and(|heir| heir.node == *myself));
        let state = &mut *self.state;
        state.readable = followed.map(|shard| shard.slots.clone() - &shard.emptying).unwrap_or_default();
        state.due = self.view.own_shard().or(inherited).map(|shard| shard.slots.clone()).unwrap_or_default();
        (state.allowed, state.emptying, state.is_reported) = (allowed, Emptying::Here, false);
    }

    fn log(&self, lost: usize, gained: usize) {
        let View { layout, myself } = self.view;
        if lost + gained > 0 {
            let slots = self.state.allowed.len();
            tracing::info!(version = layout.version, lost, gained, slots, "this node's slots have changed");
        } else if layout.seat(&myself.id).is_none()
            && layout.seats().any(|seat| seat.node.address == myself.address)
        {
            tracing::info!(address = %myself.address, "waiting until the earlier node at this address has left the map");
        }
    }
}
