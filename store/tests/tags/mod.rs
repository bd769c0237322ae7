//! Tags in the store: against a twin that invalidates key by key, and within their bounds.

mod bounds;
mod twin;

use std::rc::Rc;
use std::sync::Arc;

use herdless_store::*;

const START_MS: i64 = 1_000_000;

fn keyspace_of<'s>(store: &'s Arc<Store>, listener: Rc<dyn Listener>) -> Keyspace<'s> {
    let mut keyspace = Keyspace::new(store, listener, 1);
    set_time(&mut keyspace, START_MS);
    keyspace
}

fn set_time(keyspace: &mut Keyspace<'_>, unix_ms: i64) {
    keyspace.set_time(Now { unix_us: unix_ms * 1000, monotonic_us: unix_ms as u64 * 1000 });
}

fn reader(length_ms: u64) -> Reader {
    Reader::Strict { terms: LeaseTerms { length_ms, bound_to: None }, stale: true }
}

fn sweep(keyspace: &mut Keyspace<'_>, rounds: usize) {
    for _ in 0..rounds {
        let mut sweeper = Sweeper::default();
        sweeper.start(keyspace);
        while sweeper.step(keyspace, 0, 1) {}
    }
    keyspace.report_memory();
}
