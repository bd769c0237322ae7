//! From one version to the next: what the writer reports, and who has come and gone.

use super::{Layout, Report, Seat, Shard};
use crate::{Node, SlotSet};

impl Layout {
    /// The next version, unless this one is right for the nodes that are `alive`. The `writer` must have adopted
    /// this version.
    ///
    /// A node waits outside while another has its address.
    pub fn next(&self, alive: &[Seat], writer: Option<(&Node, &Report)>) -> Option<Layout> {
        let version = self.version + 1;
        let mut next = Layout { since: if self.since == 0 { version } else { self.since }, ..self.clone() };
        if let Some((node, report)) = writer {
            next.take_report(node, report, alive);
        }
        next.take_roll(alive);
        next.assign_roles(writer.and_then(|(node, report)| Some((node, report.needs_replicas?))));
        next.assign_lost_slots();
        next.plan_moves(version);
        next.swap_replicas();
        (next != *self).then_some(Layout { version, ..next })
    }

    pub(super) fn index_of(&self, primary: &str) -> Option<usize> {
        self.shards.iter().position(|shard| shard.primary.node.id == primary)
    }

    /// Nothing is given to a node that has died: the writer then keeps it.
    fn take_report(&mut self, writer: &Node, report: &Report, alive: &[Seat]) {
        let Some(own) = self.index_of(&writer.id) else { return };
        let is_alive = |id: &str| alive.iter().any(|seat| seat.node.id == id);
        for sent in report.sent.iter().filter(|sent| sent.from == writer.id && is_alive(&sent.to)) {
            if let Some((at, to)) =
                self.moves.iter().position(|known| known == sent).zip(self.index_of(&sent.to))
            {
                let slots = self.moves.remove(at).slots;
                self.shards[own].slots = self.shards[own].slots.clone() - &slots;
                self.shards[own].emptying = self.shards[own].emptying.clone() - &slots;
                self.shards[to].slots = slots | &self.shards[to].slots;
            }
        }
        let shard = &mut self.shards[own];
        let successor = shard.successor().map(|seat| seat.node.id.clone());
        if report.emptied {
            shard.emptying = SlotSet::default();
        }
        for replica in &mut shard.replicas {
            let may_be = replica.in_sync || shard.emptying.is_empty();
            replica.in_sync = may_be && report.in_sync.contains(&replica.seat.node.id);
        }
        if let Some(successor) = successor.filter(|id| report.handed_over && is_alive(id)) {
            self.spares.extend(shard.promote(|seat| seat.node.id == successor));
        }
    }

    /// Takes the dead out, with a failover where there can be one, and makes spares of the newcomers.
    fn take_roll(&mut self, alive: &[Seat]) {
        let refresh = |seat: &mut Seat| {
            alive
                .iter()
                .find(|other| other.node == seat.node)
                .map(|current| seat.clone_from(current))
                .is_some()
        };
        self.spares.retain_mut(refresh);
        self.shards.retain_mut(|shard| {
            shard.replicas.retain_mut(|replica| refresh(&mut replica.seat));
            let is_led = refresh(&mut shard.primary)
                || shard.promote(|seat| !seat.profile.leaving).or_else(|| shard.promote(|_| true)).is_some();
            if !is_led {
                self.spares.extend(shard.replicas.drain(..).map(|replica| replica.seat));
            }
            is_led
        });
        for newcomer in alive {
            if self.seats().all(|seat| seat.node.address != newcomer.node.address) {
                self.spares.push(newcomer.clone());
            }
        }
    }
}

impl Shard {
    /// Has a `chosen` replica that is in sync take over, if there is one, and returns the old primary.
    fn promote(&mut self, chosen: impl Fn(&Seat) -> bool) -> Option<Seat> {
        let heir = self.replicas.iter().position(|replica| replica.in_sync && chosen(&replica.seat))?;
        // The new primary has promised nothing about the others.
        self.replicas.iter_mut().for_each(|replica| replica.in_sync = false);
        Some(std::mem::replace(&mut self.primary, self.replicas.remove(heir).seat))
    }
}
