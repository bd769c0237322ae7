//! Slots, and how the map shares them out.

use herdless_cluster::{Address, Node, SLOTS, SlotMap, SlotSet, key_slot};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

fn node(number: usize) -> Node {
    Node::fixed(format!("node-{number}:6379").parse().unwrap())
}

/// The map once all nodes have written what they have to.
fn settled(map: &SlotMap, alive: &[Node]) -> SlotMap {
    let mut map = map.next(alive, None).unwrap_or_else(|| map.clone());
    let version = map.version;
    map.members.iter_mut().for_each(|member| member.giving_up = SlotSet::default());
    assert_eq!(map.next(alive, None), None, "version {version} needed no more than hand-overs");
    map
}

#[track_caller]
fn assert_even(map: &SlotMap) {
    let shares: Vec<usize> = map.members.iter().map(|member| member.slots.len()).collect();
    assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1, "{shares:?}");
    assert_eq!(shares.iter().sum::<usize>(), SLOTS);
    assert_eq!(
        map.members.iter().fold(SlotSet::default(), |all, member| all | &member.slots),
        SlotSet::all()
    );
}

/// How many slots have another owner `after`.
fn movement(before: &SlotMap, after: &SlotMap) -> usize {
    after.members.iter().map(|member| (member.slots.clone() - &before.servable_by(&member.node)).len()).sum()
}

#[test]
fn a_hundred_nodes_share_evenly_and_each_change_moves_one_share() {
    let (mut rng, mut alive) = (SmallRng::seed_from_u64(7), vec![node(0)]);
    let mut map = settled(&SlotMap::default(), &alive);
    for step in 1..200 {
        let before = map.clone();
        // Up to 100 nodes, and then one out and one in by turns.
        let share = if alive.len() < 100 {
            alive.push(node(step));
            // The least that a newcomer can be given.
            SLOTS / alive.len()
        } else {
            let gone = alive.swap_remove(rng.random_range(0..alive.len()));
            before.member(&gone).unwrap().slots.len()
        };
        map = settled(&before, &alive);
        assert_eq!(map.members.len(), alive.len());
        assert_even(&map);
        assert_eq!(movement(&before, &map), share, "step {step}");
    }
    assert_eq!(alive.len(), 100);
    assert_eq!(serde_json::from_str::<SlotMap>(&serde_json::to_string(&map).unwrap()).unwrap(), map);
}

/// Nodes come, die, and read the map when they please. Each serves by the last version that it read.
#[test]
fn nodes_that_lag_behind_never_serve_one_slot_twice() {
    for seed in 0..4 {
        let (mut rng, mut map) = (SmallRng::seed_from_u64(seed), SlotMap::default());
        let mut nodes: Vec<(Node, SlotSet)> = Vec::new();
        let alive =
            |nodes: &[(Node, SlotSet)]| nodes.iter().map(|(node, _)| node.clone()).collect::<Vec<_>>();
        let take_turn = |nodes: &mut [(Node, SlotSet)], index: usize, map: &mut SlotMap, writes: bool| {
            nodes[index].1 = map.servable_by(&nodes[index].0);
            if let Some(next) = map.next(&alive(nodes), Some(&nodes[index].0)).filter(|_| writes) {
                *map = next;
            }
            let served = nodes.iter().fold(SlotSet::default(), |all, (_, slots)| all | slots).len();
            assert_eq!(nodes.iter().map(|(_, slots)| slots.len()).sum::<usize>(), served, "seed {seed}");
            served
        };
        for step in 0..200 {
            let (index, writes) = (rng.random_range(0..nodes.len().max(1)), rng.random());
            match rng.random_range(0..8) {
                choice if choice == 0 || nodes.len() < 2 => nodes.push((node(step), SlotSet::default())),
                1 => drop(nodes.swap_remove(index)),
                _ => drop(take_turn(&mut nodes, index, &mut map, writes)),
            }
        }
        let count = nodes.len();
        let served: Vec<_> =
            (0..3 * count).map(|turn| take_turn(&mut nodes, turn % count, &mut map, true)).collect();
        assert_eq!(served.last(), Some(&SLOTS), "seed {seed}");
        assert_even(&map);
    }
}

#[test]
fn a_restarted_node_waits_for_its_old_self_and_takes_its_slots() {
    let map = settled(&SlotMap::default(), &[node(0), node(1), node(2)]);
    let restarted = Node { id: "f".repeat(40), ..node(1) };
    assert_eq!(map.next(&[node(0), node(1), node(2), restarted.clone()], None), None);
    let next = map.next(&[node(0), node(2), restarted.clone()], None).unwrap();
    assert_eq!(next.servable_by(&restarted), map.servable_by(&node(1)));
}

#[test]
fn a_fixed_list_gives_one_map_in_any_order() {
    let map = |list: [&str; 3]| SlotMap::fixed(&list.map(|entry| entry.parse().unwrap()));
    assert_eq!(map(["b:1", "A:2", "[::1]:3"]), map(["0::1:3", "a:2", "b:1"]));
    for text in ["a", "a:0", "a:65536", ":1", "a b:1", "a\r\n:1", "0.0.0.0:1"] {
        assert!(text.parse::<Address>().is_err(), "{text}");
    }
}

#[test]
fn hash_tags_are_those_of_redis() {
    assert_eq!(key_slot(b"123456789"), 0x31c3);
    for (key, hashed) in [("{a}b", "a"), ("x{a}{b}", "a"), ("x{{a}}", "{a"), ("}{a}", "a")] {
        assert_eq!(key_slot(key.as_bytes()), key_slot(hashed.as_bytes()), "{key}");
    }
    assert_ne!(key_slot(b"{}{a}"), key_slot(b"a"));
}

#[test]
fn a_stored_range_outside_the_slots_is_refused() {
    for json in ["[[0,16384]]", "[[2,1]]"] {
        assert!(
            serde_json::from_str::<SlotSet>(json).unwrap_err().to_string().contains("not a range of slots")
        );
    }
}
