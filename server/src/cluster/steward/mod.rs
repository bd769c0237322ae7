//! Keeping an elastic node's role, slots, keys and clients in step with the map, and the map in step with them.

pub mod adoption;
pub mod cleaning;
pub mod holdings;
pub mod leaving;
pub mod patrol;
pub mod vouching;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use self::holdings::Holdings;
use super::member::Member;
use super::moves;
use crate::exec::Server;
use crate::platform::threads::Threads;
use crate::shared::client::Mail;
use crate::shared::keyspace_lock::KeyspaceLock;
use crate::shared::outbox::Outbox;
use crate::shared::trackers::Trackers;
use herdless_cluster::{Host, Layout, Node, Profile, Report, RuleBook, SlotMap};

/// This server as membership sees it.
pub struct Steward {
    server: Arc<Server>,
    member: Arc<Member>,
    profile: Profile,
}

impl Steward {
    pub fn start(
        server: &Arc<Server>,
        member: &Arc<Member>,
        profile: Profile,
        threads: &mut Threads,
    ) -> std::io::Result<Steward> {
        let mut spawn = |name, work: fn(&Arc<Server>, &Member)| {
            let (server, member) = (server.clone(), member.clone());
            threads.spawn(name, move || work(&server, &member))
        };
        spawn("slot-cleaner", cleaning::run)?;
        spawn("slot-sender", moves::run)?;
        spawn("slot-patrol", patrol::run)?;
        Ok(Steward { server: server.clone(), member: member.clone(), profile })
    }
}

impl Host for Steward {
    fn now_us(&self) -> u64 {
        self.server.clock.monotonic_us()
    }

    fn serve_until(&self, deadline_us: u64) {
        self.member.ownership.serve_until(deadline_us);
    }

    fn adopt(&self, map: &SlotMap, myself: &Node) {
        self.adopt_layout(&map.clone().into(), myself);
    }

    fn profile(&self) -> Option<Profile> {
        Some(Profile { leaving: self.member.is_leaving.load(Relaxed), ..self.profile.clone() })
    }

    fn adopt_layout(&self, layout: &Layout, myself: &Node) {
        adoption::adopt(&self.server, &self.member, layout, myself);
    }

    fn report(&self) -> Report {
        let mut holdings = self.member.holdings.lock();
        let report = holdings.report(&self.member.ownership.view());
        holdings.vouching.promise(&report.in_sync);
        report
    }

    fn adopt_rules(&self, rules: &RuleBook) {
        if let Some(_permit) = self.server.keyspace_lock.outwait(KeyspaceLock::enter_alone) {
            let (mut keyspace, _) = self.server.keyspace(None);
            self.member.rules.adopt(&self.server, &mut keyspace, rules.clone());
            keyspace.finish();
        }
    }
}

/// Empties client-side caches, and has each connection check what it waits for and listens to.
fn reroute_clients(server: &Server) {
    let outbox = Outbox::new(server.inboxes.clone(), None);
    server.part::<Trackers>().invalidate_all(&outbox);
    server.clients.all().iter().for_each(|client| outbox.post(client, Mail::Reroute));
}
