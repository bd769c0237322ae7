use std::collections::BTreeMap;

use herdless_collections::Stream;
use herdless_collections::stream::*;
use rand::Rng;

use crate::Run;

type Pairs = Vec<[Vec<u8>; 2]>;

fn owned(entry: StreamEntry<'_>) -> (StreamId, Pairs) {
    (entry.id, entry.fields.map(|pair| pair.map(<[u8]>::to_vec)).collect())
}

fn id_near(run: &mut Run, last: StreamId) -> StreamId {
    StreamId { ms: run.rng.random_range(0..=last.ms + 1), sequence: run.rng.random_range(0..3) }
}

#[test]
fn behaves_as_an_ordered_map() {
    Run::each(|run| {
        let (mut stream, mut model) = (Stream::default(), BTreeMap::<StreamId, Pairs>::new());
        while run.next_step() {
            let history = stream.log().history();
            let id = id_near(run, history.last_id);
            assert_eq!(stream.log().get(id).map(|entry| owned(entry).1), model.get(&id).cloned());
            if run.should_add() {
                let next_ms = StreamId { ms: history.last_id.ms + 1, sequence: 0 };
                let id = if run.rng.random() { next_ms } else { history.last_id.next().unwrap() };
                let names = [vec![b"job".to_vec()], vec![run.string(), run.string()]];
                let names = &names[usize::from(run.rng.random_ratio(1, 5))];
                let pairs: Pairs = names.iter().map(|name| [name.clone(), run.string()]).collect();
                let borrowed: Vec<_> = pairs.iter().map(|pair| pair.each_ref().map(Vec::as_slice)).collect();
                assert!(stream.push(id, &borrowed) && !stream.push(id, &borrowed));
                model.insert(id, pairs);
            } else if run.rng.random_ratio(1, 10) {
                let count = model.len().saturating_sub(run.rng.random_range(0..5));
                let trim =
                    Trim { keep: Keep::Newest(count), rough_limit: None, references: References::Keep };
                assert_eq!(stream.trim(trim), model.len() - count);
                (count..model.len()).for_each(|_| drop(model.pop_first()));
            } else if run.rng.random_ratio(1, 10) {
                // The next ids may then be those of deleted entries.
                model.pop_last().into_iter().for_each(|(id, _)| _ = stream.remove(id, References::Keep));
                assert!(
                    stream.set_history(History {
                        last_id: stream.log().newest().unwrap_or_default(),
                        ..history
                    })
                );
            } else {
                assert_eq!(
                    stream.remove(id, References::Keep) == Removal::Removed,
                    model.remove(&id).is_some()
                );
            }
            assert_eq!(stream.len(), model.len());
            if run.should_compare_all() {
                stream = stream.clone();
                let cloned = |(id, pairs): (&StreamId, &Pairs)| (*id, pairs.clone());
                assert!(stream.log().ascending(id).map(owned).eq(model.range(id..).map(cloned)));
                assert!(stream.log().descending(id).map(owned).eq(model.range(..=id).rev().map(cloned)));
            }
        }
        stream.trim(Trim {
            keep: Keep::From(StreamId::MAX),
            rough_limit: None,
            references: References::Delete,
        });
        assert!(stream.memory() < 300, "{} bytes are left", stream.memory());
    });
}

#[test]
fn a_pending_entry_has_one_consumer() {
    Run::each(|run| {
        let (mut stream, mut model) = (Stream::default(), BTreeMap::new());
        assert!(stream.add_group(b"g", Group::default()));
        while run.next_step() {
            let id = id_near(run, StreamId { ms: run.universe as u64, sequence: 0 });
            let name = [run.rng.random_range(0..4u8)];
            stream.with_group(b"g", |_, group| {
                if run.should_add() {
                    group.see(&name, 0);
                    group.assign(id, &name, Delivery { at: 0, count: 1 });
                    model.insert(id, name);
                } else if run.rng.random_ratio(1, 200) {
                    let held = model.extract_if(.., |_, holder| *holder == name).count();
                    assert_eq!(group.remove_consumer(&name).unwrap_or(0), held);
                } else {
                    assert_eq!(group.acknowledge(id), model.remove(&id).is_some());
                }
            });
            if run.should_compare_all() {
                stream = stream.clone();
                let group = stream.group(b"g").unwrap();
                let pending = group.pending_at(0).map(|(id, pending)| (id, &*pending.consumer));
                assert!(pending.eq(model.iter().map(|(id, name)| (id, &name[..]))));
                for (name, consumer) in group.consumers() {
                    let held = model.iter().filter(|(_, holder)| *holder == name).map(|(id, _)| *id);
                    assert!(consumer.pending_at(0).eq(held));
                }
                assert!(stream.memory() > 64 * model.len());
            }
        }
        assert!(stream.remove_group(b"g"));
        assert!(stream.memory() < 300, "{} bytes are left", stream.memory());
    });
}
