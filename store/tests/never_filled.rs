//! A key that is read and never written, such as that of a redirect, over a simulated hour.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use herdless_store::*;

const HOUR_MS: u64 = 3_600_000;
const LOAD_MS: u64 = 200;
const WAIT_MS: u64 = 10_000;
const TICK_MS: u64 = 10;

/// The waiters that have been answered. Each is named by the time at which it came.
#[derive(Default)]
struct Answered(RefCell<Vec<ClientId>>);

impl Listener for Answered {
    fn answer(&self, waiter: ClientId, answer: Answer, _: &TagNames) {
        assert_eq!(answer.unwrap().1, None);
        self.0.borrow_mut().push(waiter);
    }
}

fn set_time(keyspace: &mut Keyspace<'_>, ms: u64) {
    keyspace.set_time(Now { unix_us: ms as i64 * 1000, monotonic_us: ms * 1000 });
    keyspace.fire_timers();
}

/// When each delayed read ended, from the first read on.
fn waits(protect_ms: u64, read_every_ms: u64) -> Vec<u64> {
    let terms = RuleTerms { protect: Some(protect_ms), ..RuleTerms::default() };
    let mut rule = Rule::new(Glob::new(b"*").unwrap(), terms);
    rule.options.wait = Some(WAIT_MS);
    let reader = Reader::Protected;
    let store =
        Arc::new(Store::new(Config { rules: vec![Arc::new(rule)].into(), ..Config::default() }, 1, None));
    let answered = Rc::new(Answered::default());
    let mut keyspace = Keyspace::new(&store, answered.clone(), 1);
    for key in 0..20 {
        keyspace.key(&[key]).acquire(reader).unwrap();
        keyspace.finish();
        set_time(&mut keyspace, (u64::from(key) + 1) * LOAD_MS);
        keyspace.key(&[key]).set(Value::Bytes(b"page"), Ttl::Never, Event::SET);
        keyspace.finish();
    }
    let (start, mut waits) = (20 * LOAD_MS, Vec::new());
    for now in (start..start + HOUR_MS).step_by(TICK_MS as usize) {
        set_time(&mut keyspace, now);
        waits.extend(answered.0.take().into_iter().map(|_| now - start));
        if now % read_every_ms == 0 {
            let mut key = keyspace.key(b"redirect");
            if key.acquire(reader).unwrap().hint == Hint::Wait {
                key.wait(now, reader);
            }
            keyspace.finish();
        }
    }
    assert_eq!(store.waiters(), 0);
    waits
}

#[test]
fn only_its_first_crowd_waits() {
    for (protect_ms, read_every_ms) in [(500, 20), (2000, 100), (2000, 250), (10_000, 50)] {
        let last_ms = waits(protect_ms, read_every_ms).into_iter().max().unwrap();
        assert!(last_ms <= WAIT_MS + protect_ms, "PROTECT {protect_ms}: a read waited until {last_ms} ms");
    }
}
