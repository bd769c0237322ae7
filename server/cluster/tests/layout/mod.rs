//! The layout as a state machine: roles, moves, and the maps of nodes that know neither.

mod simulation;

use herdless_cluster::{Layout, Node, Profile, Registered, Report, SLOTS, Shard, SlotMap, SlotSet};

fn registered(number: usize, host: usize, replicas: usize) -> Registered {
    let profile = Profile { host: format!("host-{host}"), replicas, ..Profile::default() };
    Registered { node: Node::fixed(format!("node-{number}:6379").parse().unwrap()), profile: Some(profile) }
}

/// What a primary reports once all that it has to do is done.
fn all_done(layout: &Layout, shard: &Shard, needs_replicas: Option<usize>) -> Report {
    Report {
        in_sync: shard.replicas.iter().map(|replica| replica.seat.node.id.clone()).collect(),
        emptied: true,
        sent: layout.moves.iter().filter(|sent| sent.from == shard.primary.node.id).cloned().collect(),
        handed_over: shard.successor().is_some(),
        needs_replicas,
    }
}

fn settled(layout: &Layout, alive: &[Registered], needs_replicas: Option<usize>) -> Layout {
    let mut layout = layout.clone();
    for _ in 0..1000 {
        let by_primary = |shard: &Shard| {
            layout.next(alive, Some((&shard.primary.node, &all_done(&layout, shard, needs_replicas))))
        };
        match layout.next(alive, None).or_else(|| layout.shards.iter().find_map(by_primary)) {
            Some(next) => layout = next,
            None => return layout,
        }
    }
    panic!("it never settles: {}", serde_json::to_string(&layout).unwrap());
}

/// Nodes that join one by one, each on the host that is given.
fn grown(hosts: &[usize], replicas: usize) -> (Layout, Vec<Registered>) {
    let alive: Vec<_> =
        hosts.iter().enumerate().map(|(number, host)| registered(number, *host, replicas)).collect();
    (
        (1..=alive.len()).fold(Layout::default(), |layout, count| settled(&layout, &alive[..count], None)),
        alive,
    )
}

fn replica_counts(layout: &Layout) -> Vec<usize> {
    let mut counts: Vec<usize> = layout.shards.iter().map(|shard| shard.replicas.len()).collect();
    counts.sort();
    counts
}

fn without(alive: &[Registered], node: &Node) -> Vec<Registered> {
    alive.iter().filter(|alive| alive.node != *node).cloned().collect()
}

#[test]
fn replicas_end_up_on_other_hosts_in_whatever_order_nodes_come() {
    for order in (0u32..64).filter(|order| order.count_ones() == 3) {
        let hosts: Vec<usize> = (0..6).map(|node| (order >> node & 1) as usize).collect();
        let (layout, _) = grown(&hosts, 1);
        assert_eq!(replica_counts(&layout), [1; 3], "{hosts:?}");
        for shard in &layout.shards {
            assert_ne!(shard.primary.profile.host, shard.replicas[0].seat.profile.host, "{hosts:?}");
        }
    }
}

#[test]
fn only_a_replica_in_sync_takes_over_and_a_spare_fills_the_gap() {
    let (mut layout, alive) = grown(&[0, 1, 2, 3, 4], 1);
    let (before, spare) = (layout.shards[0].clone(), layout.spares[0].clone());
    let (heir, alive) = (&before.replicas[0].seat.node, without(&alive, &before.primary.node));
    let next = layout.next(&alive, None).unwrap();
    assert_eq!(next.servable_by(heir), before.slots);
    assert!(next.shards[0].emptying.is_empty() && next.moves.is_empty());
    assert_eq!((&next.shards[0].replicas[0].seat, next.shards[0].replicas[0].in_sync), (&spare, false));

    layout.shards[0].replicas[0].in_sync = false;
    let next = layout.next(&alive, None).unwrap();
    assert_eq!(next.shards.iter().fold(SlotSet::default(), |all, shard| all | &shard.emptying), before.slots);
}

#[test]
fn a_shard_with_no_replica_borrows_one_or_in_time_gives_its_slots_away() {
    let (layout, alive) = grown(&[0, 1, 2, 3, 4, 5], 2);
    let left =
        layout.shards[0].replicas.iter().fold(alive, |alive, replica| without(&alive, &replica.seat.node));
    assert_eq!(replica_counts(&settled(&layout, &left, Some(1))), [1, 1]);
    assert_eq!(replica_counts(&settled(&layout, &left, Some(2))), [2]);

    let (layout, alive) = grown(&[0, 1, 2, 3], 1);
    let left = without(&alive, &layout.shards[0].replicas[0].seat.node);
    assert_eq!(replica_counts(&settled(&layout, &left, None)), [0, 1]);
    let shrunk = settled(&layout, &left, Some(1));
    assert_eq!((replica_counts(&shrunk), shrunk.spares.len()), (vec![1], 1));
}

#[test]
fn a_primary_that_leaves_waits_for_its_replicas_and_moves_nothing() {
    let (layout, mut alive) = grown(&[0, 1, 2, 3, 4], 1);
    let before = layout.shards[0].clone();
    alive
        .iter_mut()
        .find(|alive| alive.node == before.primary.node)
        .unwrap()
        .profile
        .as_mut()
        .unwrap()
        .leaving = true;
    let next = layout.next(&alive, None).unwrap();
    assert!(next.moves.is_empty() && next.shards[0].successor().is_none(), "the spare is not in sync yet");
    let after = settled(&next, &alive, None);
    assert_eq!(after.servable_by(&before.replicas[0].seat.node), before.slots);
    assert_eq!((replica_counts(&after), &after.spares[0].node), (vec![1, 1], &before.primary.node));
}

/// The manual's figures for 100 nodes rest on this.
#[test]
fn a_hundredth_node_gets_one_share_in_a_version_for_each_giver() {
    let mut alive: Vec<_> = (0..99).map(|number| registered(number, number, 0)).collect();
    let mut layout = Layout::default();
    for count in 1..=alive.len() {
        layout = layout.next(&alive[..count], None).unwrap();
        // What the givers would write, without a version for each.
        for sent in std::mem::take(&mut layout.moves) {
            for shard in &mut layout.shards {
                let slots = shard.slots.clone() - &sent.slots;
                shard.slots = if shard.primary.node.id == sent.to { slots | &sent.slots } else { slots };
                shard.emptying = SlotSet::default();
            }
        }
    }
    alive.push(registered(99, 99, 0));
    let planned = layout.next(&alive, None).unwrap();
    assert_eq!(planned.moves.iter().map(|planned| planned.slots.len()).sum::<usize>(), SLOTS / 100);
    let after = settled(&planned, &alive, None);
    assert_eq!(after.version - layout.version, 100);
    let bytes = [&after, &planned].map(|layout| serde_json::to_string(layout).unwrap().len());
    assert!(bytes[0] < 70_000 && bytes[1] < 85_000, "{bytes:?}");
    println!("{bytes:?}");
}

/// Two nodes of release 0.1.0 wrote it, and the first has yet to let go.
const FIRST_RELEASE: &str = include_str!("maps/0.1.0.json");

#[test]
fn a_map_of_the_first_release_is_carried_on_and_then_extended() {
    let old: Layout = serde_json::from_str(FIRST_RELEASE).unwrap();
    assert_eq!(serde_json::to_string(&old).unwrap(), FIRST_RELEASE.trim_end());
    let [first, second] = [0, 1].map(|at| old.shards[at].primary.node.clone());
    assert_eq!([&first, &second].map(|node| old.servable_by(node).len()), [SLOTS / 2, 0]);

    let mut alive = [&first, &second].map(|node| Registered { node: node.clone(), profile: None }).to_vec();
    alive.push(registered(2, 2, 1));
    let mixed = settled(&old, &alive, None);
    assert_eq!((mixed.since, replica_counts(&mixed)), (0, vec![0; 3]));
    assert_eq!(Layout::from(mixed.slot_map()), mixed);

    let alive = [registered(2, 2, 1), registered(3, 3, 1)];
    let new = settled(&mixed, &alive, None);
    assert_eq!(replica_counts(&new), [1]);
    assert_eq!(
        serde_json::from_str::<SlotMap>(&serde_json::to_string(&new).unwrap()).unwrap(),
        new.slot_map()
    );
}

/// The manual's figures for 100 nodes rest on this.
#[test]
fn the_map_of_a_hundred_primaries_stays_under_110_kb() {
    let alive: Vec<_> = (0..100).map(|number| registered(number, number, 0)).collect();
    let mut layout = Layout::default();
    for count in 1..=alive.len() {
        // All moves end at once, which is far quicker than a version for each.
        for planned in std::mem::take(&mut layout.moves) {
            for shard in &mut layout.shards {
                let kept = shard.slots.clone() - &planned.slots;
                shard.slots = if shard.primary.node.id == planned.to { kept | &planned.slots } else { kept };
            }
        }
        layout = layout.next(&alive[..count], None).unwrap();
    }
    assert_eq!(layout.moves.len(), 99);
    let bytes = serde_json::to_string(&layout).unwrap().len();
    assert!(bytes < 110_000, "{bytes}");
}
