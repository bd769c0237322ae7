//! The order of locks, which debug builds assert.
//!
//! 1. The host's lock on the whole keyspace.
//! 2. Shards, by database and index; or in any order, on a thread that has the [`WholeKeyspace`].
//! 3. The lease registry, or one of its lanes.

use std::cell::Cell;
use std::marker::PhantomData;

use super::ShardId;

/// What one thread holds.
#[derive(Clone, Copy)]
struct Held {
    whole_keyspace: usize,
    shards: usize,
    last_shard: Option<ShardId>,
    registry: bool,
}

thread_local! {
    static HELD: Cell<Held> = const { Cell::new(Held { whole_keyspace: 0, shards: 0, last_shard: None, registry: false }) };
}

#[inline(always)]
fn update(change: impl FnOnce(&mut Held)) {
    if cfg!(debug_assertions) {
        let mut held = HELD.get();
        change(&mut held);
        HELD.set(held);
    }
}

/// While this lives, its thread is taken to keep all others out of the store.
pub struct WholeKeyspace(PhantomData<*const ()>);

impl WholeKeyspace {
    #[inline]
    pub fn claim() -> WholeKeyspace {
        update(|held| held.whole_keyspace += 1);
        WholeKeyspace(PhantomData)
    }
}

impl Drop for WholeKeyspace {
    #[inline]
    fn drop(&mut self) {
        update(|held| held.whole_keyspace -= 1);
    }
}

/// For the host to call before it waits for its lock on the keyspace.
#[inline]
pub fn assert_no_shard_held() {
    update(|held| assert!(held.shards == 0, "the keyspace's lock is taken before any shard"));
}

#[inline(always)]
pub(crate) fn locking_shard(id: ShardId, is_shared: bool) {
    update(|held| {
        assert!(!held.registry, "the lease registry is locked after any shard");
        assert!(
            !is_shared || held.whole_keyspace > 0 || held.last_shard < Some(id),
            "shards are locked in order, but {id:?} follows {:?}",
            held.last_shard
        );
        (held.shards, held.last_shard) = (held.shards + 1, held.last_shard.max(Some(id)));
    });
}

#[inline(always)]
pub(crate) fn unlocked_shards(count: usize) {
    update(|held| {
        held.shards -= count;
        held.last_shard = held.last_shard.filter(|_| held.shards > 0);
    });
}

/// Runs `work`, which holds the lease registry.
#[inline(always)]
pub(crate) fn holding_registry<T>(work: impl FnOnce() -> T) -> T {
    struct Release;
    impl Drop for Release {
        fn drop(&mut self) {
            update(|held| held.registry = false);
        }
    }
    update(|held| assert!(!std::mem::replace(&mut held.registry, true), "the lease registry is locked once"));
    let _release = Release;
    work()
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use std::rc::Rc;
    use std::sync::Arc;

    use super::*;
    use crate::{Config, Keyspace, Store};

    fn with_keyspace(work: impl FnOnce(&mut Keyspace<'_>)) {
        let store = Arc::new(Store::new(Config::default(), 1, None).checking_lock_order());
        work(&mut Keyspace::new(&store, Rc::new(()), 1));
    }

    fn lock_backwards(keyspace: &mut Keyspace<'_>) {
        keyspace.key_in(1, b"k");
        keyspace.key_in(0, b"k");
    }

    #[test]
    #[should_panic(expected = "shards are locked in order")]
    fn shards_out_of_order_are_caught_once_the_whole_keyspace_is_given_up() {
        drop(WholeKeyspace::claim());
        with_keyspace(lock_backwards);
    }

    #[test]
    fn the_whole_keyspace_or_naming_the_keys_allows_any_order() {
        with_keyspace(|keyspace| {
            keyspace.lock_pair([(1, b"k"), (0, b"k")]);
            lock_backwards(keyspace);
            keyspace.unlock();
            let _alone = WholeKeyspace::claim();
            lock_backwards(keyspace);
        });
        assert_no_shard_held();
    }

    #[test]
    #[should_panic(expected = "before any shard")]
    fn a_shard_before_the_keyspace_is_caught() {
        with_keyspace(|keyspace| {
            keyspace.key(b"k");
            assert_no_shard_held();
        });
    }

    #[test]
    #[should_panic(expected = "after any shard")]
    fn a_shard_after_the_registry_is_caught() {
        with_keyspace(|keyspace| keyspace.store.leases.with(|_| keyspace.key(b"k").touch()));
    }
}
