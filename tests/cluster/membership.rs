//! Membership as a library, with a host that only takes notes.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use herdless_cluster::etcd::Access;
use herdless_cluster::{Host, JoinOptions, Layout, Membership, Node, Profile, Report, RuleBook, SLOTS};
use herdless_testkit::eventually;
use tokio::runtime::{Builder, Runtime};

use super::etcd::Etcd;

#[derive(Default)]
struct Notes {
    deadline_us: AtomicU64,
    renewals: AtomicUsize,
    adoptions: AtomicUsize,
    slots: AtomicUsize,
    report: Mutex<Report>,
    /// Whoever holds it stalls `adopt_layout`.
    keyspace: Mutex<()>,
    membership: OnceLock<Arc<Membership>>,
}

struct Noting(Arc<Notes>);

impl Host for Noting {
    fn now_us(&self) -> u64 {
        0
    }

    fn serve_until(&self, deadline_us: u64) {
        self.0.deadline_us.store(deadline_us, SeqCst);
        self.0.renewals.fetch_add(usize::from(deadline_us != 0), SeqCst);
    }

    fn adopt_layout(&self, layout: &Layout, myself: &Node) {
        self.0.adoptions.fetch_add(1, SeqCst);
        let _keyspace = self.0.keyspace.lock();
        self.0.slots.store(layout.servable_by(myself).len(), SeqCst);
        // It has no keys, so a move is done at once.
        self.0.report.lock().unwrap().sent = layout.due_moves(myself).cloned().collect();
    }

    fn ask_to_confirm(&self, _: u64, _: Box<dyn FnOnce() + Send>) {}

    fn adopt_rules(&self, _: &RuleBook) {}

    fn profile(&self) -> Profile {
        Profile::default()
    }

    fn report(&self) -> Report {
        self.0.report.lock().unwrap().clone()
    }
}

fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

fn join(runtime: &Runtime, etcd: &Etcd, port: u16) -> (Arc<Notes>, Arc<Membership>) {
    let notes = Arc::new(Notes::default());
    let (host, access) =
        (Noting(notes.clone()), Access { endpoints: vec![etcd.url.clone()], ..Access::default() });
    let address = format!("127.0.0.1:{port}").parse().unwrap();
    let terms = JoinOptions {
        address,
        prefix: "/herdless".into(),
        lease: Duration::from_secs(2),
        keep_serving: false,
    };
    (notes, runtime.block_on(Membership::join(host, access, terms)).unwrap())
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_host_that_blocks_delays_no_renewal() {
    let etcd = Etcd::start();
    let runtime = runtime();
    let (first, membership) = join(&runtime, &etcd, 1);
    assert_eq!(first.slots.load(SeqCst), SLOTS);
    let (keyspace, adoptions) = (first.keyspace.lock(), first.adoptions.load(SeqCst));
    let (second, _) = join(&runtime, &etcd, 2);
    eventually("the first is adopting", || first.adoptions.load(SeqCst) > adoptions);
    let renewals = first.renewals.load(SeqCst);
    eventually("it renews meanwhile", || first.renewals.load(SeqCst) >= renewals + 2);
    drop(keyspace);
    eventually("they share the slots", || second.slots.load(SeqCst) == SLOTS / 2);

    assert_eq!(runtime.block_on(membership.leave()).unwrap().shards.len(), 1);
    assert_eq!(first.deadline_us.load(SeqCst), 0);
    eventually("its tasks let go of the host", || Arc::strong_count(&first) == 1);
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_host_that_owns_its_membership_ends_with_the_runtime() {
    let etcd = Etcd::start();
    let runtime = runtime();
    let (notes, membership) = join(&runtime, &etcd, 1);
    let owned = Arc::downgrade(notes.membership.get_or_init(|| membership));
    drop((notes, runtime));
    assert_eq!(owned.strong_count(), 0);
}
