//! The layout as a state machine: roles, shares, moves, and the stored formats.

mod simulation;

use herdless_cluster::{Layout, Move, Node, Profile, Report, SLOTS, Seat, Shard, SlotSet};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

fn registered(number: usize, host: usize, replicas: usize) -> Seat {
    let profile = Profile { host: format!("host-{host}"), replicas, ..Profile::default() };
    Seat { node: Node::fixed(format!("node-{number}:6379").parse().unwrap()), profile }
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

fn settled(layout: &Layout, alive: &[Seat], needs_replicas: Option<usize>) -> Layout {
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
fn grown(hosts: &[usize], replicas: usize) -> (Layout, Vec<Seat>) {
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

fn without(alive: &[Seat], node: &Node) -> Vec<Seat> {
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
fn replicas_are_exchanged_in_the_version_that_calls_the_last_move_off() {
    let (mut layout, mut alive) = grown(&[0, 1, 2, 3], 1);
    for shard in &mut layout.shards {
        let replica = &mut shard.replicas[0].seat;
        replica.profile.host.clone_from(&shard.primary.profile.host);
        alive.iter_mut().find(|alive| alive.node == replica.node).unwrap().clone_from(replica);
    }
    let (from, slots) = (layout.shards[0].primary.node.id.clone(), SlotSet::from_iter([0]));
    layout.moves.push(Move { since: layout.version, from, to: "a node that has died".into(), slots });
    let next = layout.next(&alive, None).unwrap();
    assert_eq!(next.shards[0].replicas[0].seat, layout.shards[1].replicas[0].seat);
    assert_eq!(next.next(&alive, None), None);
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
    alive.iter_mut().find(|alive| alive.node == before.primary.node).unwrap().profile.leaving = true;
    let next = layout.next(&alive, None).unwrap();
    assert!(next.moves.is_empty() && next.shards[0].successor().is_none(), "the spare is not in sync yet");
    let after = settled(&next, &alive, None);
    assert_eq!(after.servable_by(&before.replicas[0].seat.node), before.slots);
    assert_eq!((replica_counts(&after), &after.spares[0].node), (vec![1, 1], &before.primary.node));
}

/// What the givers would write, without a version for each.
fn with_moves_done(mut layout: Layout) -> Layout {
    for sent in std::mem::take(&mut layout.moves) {
        for shard in &mut layout.shards {
            let kept = shard.slots.clone() - &sent.slots;
            shard.slots = if shard.primary.node.id == sent.to { kept | &sent.slots } else { kept };
        }
    }
    layout.shards.iter_mut().for_each(|shard| shard.emptying = SlotSet::default());
    layout
}

#[track_caller]
fn assert_even(layout: &Layout) {
    let shares: Vec<usize> = layout.shards.iter().map(|shard| shard.slots.len()).collect();
    assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1, "{shares:?}");
    assert_eq!(shares.iter().sum::<usize>(), SLOTS);
    assert_eq!(
        layout.shards.iter().fold(SlotSet::default(), |all, shard| all | &shard.slots),
        SlotSet::all()
    );
}

#[test]
fn a_hundred_nodes_share_evenly_and_each_change_moves_one_share() {
    let (mut rng, (mut layout, mut alive)) = (SmallRng::seed_from_u64(7), grown(&[0], 0));
    for step in 1..200 {
        let before = layout.clone();
        // Up to 100 nodes, and then one out and one in by turns.
        let share = if alive.len() < 100 {
            alive.push(registered(step, step, 0));
            // The least that a newcomer can be given.
            SLOTS / alive.len()
        } else {
            let gone = alive.swap_remove(rng.random_range(0..alive.len()));
            before.servable_by(&gone.node).len()
        };
        layout = with_moves_done(before.next(&alive, None).unwrap());
        assert_eq!((layout.shards.len(), layout.next(&alive, None)), (alive.len(), None));
        assert_even(&layout);
        let gained = |shard: &Shard| (shard.slots.clone() - &before.servable_by(&shard.primary.node)).len();
        assert_eq!(layout.shards.iter().map(gained).sum::<usize>(), share, "step {step}");
    }
    assert_eq!(serde_json::from_str::<Layout>(&serde_json::to_string(&layout).unwrap()).unwrap(), layout);
}

/// Nodes come, die, and read the map when they please. Each serves by the last version that it read.
#[test]
fn nodes_that_lag_behind_never_serve_one_slot_twice() {
    for seed in 0..4 {
        let (mut rng, mut layout) = (SmallRng::seed_from_u64(seed), Layout::default());
        let mut nodes: Vec<(Seat, SlotSet)> = Vec::new();
        let take_turn = |nodes: &mut [(Seat, SlotSet)], at: usize, layout: &mut Layout, writes: bool| {
            let (alive, myself) =
                (Vec::from_iter(nodes.iter().map(|node| node.0.clone())), &nodes[at].0.node);
            let report = layout.led_by(myself).map(|shard| all_done(layout, shard, None)).unwrap_or_default();
            let next = layout.next(&alive, Some((myself, &report))).filter(|_| writes);
            nodes[at].1 =
                report.sent.iter().fold(layout.servable_by(myself), |kept, sent| kept - &sent.slots);
            next.into_iter().for_each(|next| *layout = next);
            let served = nodes.iter().fold(SlotSet::default(), |all, (_, slots)| all | slots).len();
            assert_eq!(nodes.iter().map(|(_, slots)| slots.len()).sum::<usize>(), served, "seed {seed}");
            served
        };
        for step in 0..200 {
            let (at, writes) = (rng.random_range(0..nodes.len().max(1)), rng.random());
            match rng.random_range(0..8) {
                choice if choice == 0 || nodes.len() < 2 => {
                    nodes.push((registered(step, 0, 0), SlotSet::default()))
                }
                1 => drop(nodes.swap_remove(at)),
                _ => drop(take_turn(&mut nodes, at, &mut layout, writes)),
            }
        }
        let count = nodes.len();
        let served =
            Vec::from_iter((0..3 * count).map(|turn| take_turn(&mut nodes, turn % count, &mut layout, true)));
        assert_eq!(served.last(), Some(&SLOTS), "seed {seed}");
        assert_even(&layout);
    }
}

#[test]
fn a_restarted_node_waits_for_its_old_self_and_takes_its_slots() {
    let (layout, mut alive) = grown(&[0, 1, 2], 0);
    let mut restarted = alive[1].clone();
    restarted.node.id = "f".repeat(40);
    alive.push(restarted.clone());
    assert_eq!(layout.next(&alive, None), None);
    let earlier = alive.remove(1);
    assert_eq!(
        layout.next(&alive, None).unwrap().servable_by(&restarted.node),
        layout.servable_by(&earlier.node)
    );
}

/// The manual's figures for 100 nodes rest on this.
#[test]
fn a_hundredth_node_gets_one_share_in_a_version_for_each_giver() {
    let alive: Vec<_> = (0..100).map(|number| registered(number, number, 0)).collect();
    let join = |layout: Layout, count| with_moves_done(layout.next(&alive[..count], None).unwrap());
    let layout = (1..100).fold(Layout::default(), join);
    let planned = layout.next(&alive, None).unwrap();
    assert_eq!(planned.moves.len(), 99);
    assert_eq!(planned.moves.iter().map(|planned| planned.slots.len()).sum::<usize>(), SLOTS / 100);
    let after = settled(&planned, &alive, None);
    assert_eq!(after.version - layout.version, 100);
    let bytes = [&after, &planned].map(|layout| serde_json::to_string(layout).unwrap().len());
    assert!(bytes[0] < 70_000 && bytes[1] < 85_000, "{bytes:?}");
}

/// Reads a sample, of which nothing may be lost or added when it is written again.
fn stored(sample: &str) -> Layout {
    let layout: Layout = serde_json::from_str(sample).unwrap();
    assert_eq!(serde_json::to_string(&layout).unwrap(), sample.trim_end());
    layout
}

#[test]
fn a_map_of_the_first_format_is_read_and_carried_on() {
    let old = stored(include_str!("maps/first.json"));
    assert_eq!([0, SLOTS as u16 - 1].map(|slot| old.owner(slot).unwrap().node.address.port), [7001, 7002]);
    let new = settled(&old, &[registered(2, 2, 1), registered(3, 3, 1)], None);
    assert_eq!(replica_counts(&new), [1]);
    assert!(new.version > old.version);
    assert_even(&new);
}

/// It has a replica in sync, a spare, and a move to a second shard under way.
#[test]
fn a_map_of_the_second_format_is_read_and_carried_on() {
    let old = stored(include_str!("maps/second.json"));
    assert_eq!((replica_counts(&old), old.spares.len(), old.moves.len()), (vec![1, 1], 1, 1));
    let alive: Vec<Seat> = old.seats().cloned().collect();
    assert_eq!(old.next(&alive, None), None);
    let new = settled(&old, &alive, None);
    assert_eq!(new.servable_by(&old.shards[1].primary.node), old.moves[0].slots);
}
