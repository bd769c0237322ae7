//! One key at 10,000 reads a second, with a 200 ms load and a 300 s TTL, in virtual time.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use herdless_store::*;

const READ_INTERVAL_US: u64 = 100;
const LOAD_US: u64 = 200_000;
const TTL_MS: i64 = 300_000;
const TTLS: u64 = 2;

/// Loads per TTL and reads that found nothing, after the first fill. No policy means plain GET and SET.
fn run(policy: Option<Policy>) -> (f64, u64) {
    let store = Arc::new(Store::new(Config::default(), 1, Some(7)));
    let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
    let (mut loading, mut loads, mut empty_handed) = (VecDeque::from([(0, None)]), 0, 0);
    // A little past the last expiry, so that its loads count.
    for now_us in (0..TTLS * (TTL_MS as u64 * 1000 + 2 * LOAD_US)).step_by(READ_INTERVAL_US as usize) {
        keyspace.set_time(Now { unix_us: 1_900_000_000_000_000 + now_us as i64, monotonic_us: now_us });
        let expiry = keyspace.unix_ms() + TTL_MS;
        let mut locked = keyspace.key(b"hot");
        if let Some((_, token)) = loading.pop_front_if(|(done_us, _)| *done_us <= now_us) {
            match policy {
                Some(_) => assert!(locked.fill(
                    Fill { value: Some(b"v"), token, ttl: Some(TTL_MS), ..Fill::default() },
                    &TagList::default()
                )),
                None => locked.set(Value::Bytes(b"v"), Ttl::At(expiry), Event::SET),
            }
        }
        let (found, load) = match policy {
            Some(policy) => {
                let terms = LeaseTerms { length_ms: 10_000, bound_to: None };
                let verdict = locked
                    .acquire(Reader::Eager(terms, EarlyRefresh { policy, ..EarlyRefresh::default() }))
                    .unwrap();
                (
                    verdict.state != State::Miss,
                    if let Hint::Refresh(token) = verdict.hint { Some(Some(token)) } else { None },
                )
            }
            None => (locked.exists(), (!locked.exists()).then_some(None)),
        };
        empty_handed += u64::from(!found);
        loads += u64::from(load.is_some());
        loading.extend(load.map(|token| (now_us + LOAD_US, token)));
        keyspace.finish();
    }
    (loads as f64 / TTLS as f64, empty_handed)
}

#[test]
fn xfetch_loads_once_per_ttl_and_nobody_waits() {
    assert_eq!(run(Some(Policy::XFetch)), (1.0, 0));
}

#[test]
fn linear_and_rate_load_twice_per_ttl_and_nobody_waits() {
    assert_eq!(run(Some(Policy::Linear)), (2.0, 0));
    assert_eq!(run(Some(Policy::Rate)), (2.0, 0));
}

#[test]
fn plain_commands_load_once_per_read_during_a_load() {
    assert_eq!(run(None), (2000.0, 4000));
}
