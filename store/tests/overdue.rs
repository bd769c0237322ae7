//! A replica's reader and a paused thread see nothing that is overdue, and remove nothing either.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use herdless_collections::Hash;
use herdless_store::*;

#[derive(Default)]
struct Journalled(Cell<usize>);

impl Listener for Journalled {
    fn journal(&self, _: Mutation<'_>) {
        self.0.set(self.0.get() + 1);
    }
}

fn set_time(keyspace: &mut Keyspace<'_>, ms: i64) {
    keyspace.finish();
    keyspace.set_time(Now { unix_us: ms * 1000, monotonic_us: 0 });
}

/// The field of each number is last seen in that millisecond.
fn write_hash(keyspace: &mut Keyspace<'_>, fields: i64) {
    let mut hash = keyspace.key(b"hash").edit_or_create::<Hash>().unwrap();
    (1..=fields).for_each(|ms| _ = hash.insert_until(&ms.to_be_bytes(), b"v", ms));
    hash.changed("hset");
}

fn fields_seen(keyspace: &mut Keyspace<'_>) -> Option<usize> {
    let seen = keyspace.key(b"hash").read_collection::<Hash>().unwrap().map(|hash| hash.iter().count());
    assert_eq!(keyspace.peek(b"hash").is_some(), seen.is_some());
    keyspace.finish();
    assert_eq!(keyspace.random_key(None, usize::MAX).unwrap().is_some(), seen.is_some());
    seen
}

#[test]
fn a_replica_hides_expired_fields_and_keeps_them_for_its_primary() {
    for fields in [10, 1000] {
        let store = Arc::new(Store::new(Config::default(), 1, None));
        let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
        write_hash(&mut keyspace, fields);
        keyspace.set_replica(true);
        set_time(&mut keyspace, 5);
        assert_eq!(fields_seen(&mut keyspace), Some(fields as usize - 4));
        set_time(&mut keyspace, fields + 1);
        assert_eq!(fields_seen(&mut keyspace), None);

        keyspace.set_authority(Authority::Journal);
        assert!(keyspace.mirror_expired_fields(b"hash", fields as usize - 2));
        set_time(&mut keyspace, 3);
        assert_eq!(fields_seen(&mut keyspace), Some(fields as usize - 2));

        keyspace.set_authority(Authority::Client);
        set_time(&mut keyspace, fields);
        assert_eq!(fields_seen(&mut keyspace), Some(1));
        keyspace.set_replica(false);
        set_time(&mut keyspace, fields + 1);
        assert_eq!(fields_seen(&mut keyspace), None);
        keyspace.report_memory();
        assert_eq!(store.used_memory(), 0);
    }
}

#[test]
fn a_paused_thread_journals_nothing() {
    let (store, journalled) =
        (Arc::new(Store::new(Config::default(), 1, None)), Rc::new(Journalled::default()));
    let mut keyspace = Keyspace::new(&store, journalled.clone(), 1);
    write_hash(&mut keyspace, 3);
    keyspace.key(b"expired").set(Value::Bytes(b"v"), Ttl::At(1), Event::SET);
    let fill = Fill { value: Some(b"v"), ..Fill::default() };
    keyspace.key(b"tagged").fill(fill, &TagList::new(&[b"tag"]).unwrap());
    keyspace.invalidate_tags(Invalidation::Delete, &[b"tag"]);
    set_time(&mut keyspace, 2);
    store.keep_journal(true);
    for (is_paused, changes, keys) in [(true, 0, 3), (false, 3, 1)] {
        keyspace.set_paused(is_paused);
        assert!(!keyspace.key(b"expired").exists() && !keyspace.key(b"tagged").exists());
        assert_eq!(fields_seen(&mut keyspace), Some(2));
        assert_eq!((journalled.0.get(), keyspace.size(0).keys), (changes, keys));
    }
}

#[test]
fn a_read_of_one_field_leaves_a_large_hashs_expired_fields_to_the_sweep() {
    let store = Arc::new(Store::new(Config::default(), 1, None));
    let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
    let mut hash = keyspace.key(b"hash").edit_or_create::<Hash>().unwrap();
    (0..5000u32)
        .for_each(|field| _ = hash.insert_until(&field.to_le_bytes(), b"v", 1 + i64::from(field == 7)));
    hash.changed("hset");
    drop(hash);
    keyspace.finish();
    keyspace.set_time(Now { unix_us: 2000, monotonic_us: 0 });
    let hash = keyspace.key_for_fields(b"hash").read_collection::<Hash>().unwrap().unwrap();
    assert_eq!(
        (hash.len(), [6u32, 7].map(|field| hash.get_at(&field.to_le_bytes(), 2).is_some())),
        (5000, [false, true])
    );
    assert_eq!(keyspace.key(b"hash").read_collection::<Hash>().unwrap().unwrap().len(), 1);
}
