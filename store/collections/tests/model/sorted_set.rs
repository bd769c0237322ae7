use std::collections::HashSet;

use herdless_collections::SortedSet;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::Run;

#[test]
fn behaves_as_a_sorted_vector() {
    Run::each(|run| {
        let (mut set, mut model) = (SortedSet::default(), Vec::<(f64, Vec<u8>)>::new());
        let mut scores = std::collections::HashMap::new();
        while run.next_step() {
            let member = run.string();
            let rank_of = |model: &[(f64, Vec<u8>)], score| {
                model.partition_point(|other| (other.0, &other.1) < (score, &member))
            };
            let old = scores.remove(&member);
            assert_eq!(set.rank(&member), old.map(|score| (rank_of(&model, score), score)));
            if let Some(score) = old {
                model.remove(rank_of(&model, score));
            }
            let score =
                [0.0, -1.5, f64::INFINITY, run.rng.random(), run.step as f64][run.rng.random_range(0..5)];
            if run.should_add() {
                assert_eq!(set.insert(&member, score), old);
                model.insert(rank_of(&model, score), (score, member.clone()));
                scores.insert(member, score);
            } else {
                assert_eq!(set.remove(&member), old.is_some());
            }
            assert_eq!(
                set.count_scores(|other| other < score),
                model.partition_point(|other| other.0 < score)
            );
            if run.should_compare_all() {
                let ranks = run.range(model.len(), 100);
                set.remove_range(ranks.clone());
                model.drain(ranks).for_each(|(_, member)| _ = scores.remove(&member));
                for ranks in [0..model.len(), run.range(model.len(), 200)] {
                    let expected = model[ranks.clone()].iter().map(|(score, member)| (&member[..], *score));
                    assert!(set.range(ranks.clone()).eq(expected.clone()));
                    assert!(set.range(ranks).rev().eq(expected.rev()));
                }
                assert!(set.iter().all(|(member, score)| scores[member] == score));
            }
            assert_eq!(set.len(), model.len());
        }
        model.iter().skip(1).for_each(|(_, member)| assert!(set.remove(member)));
        assert!(set.memory() < 12_000, "{} bytes are left", set.memory());
    });
}

#[test]
fn large_ranges_go_at_any_stage_of_growth_and_a_scan_misses_nothing() {
    let mut rng = StdRng::seed_from_u64(1);
    // The first two lengths are just past a resize of the index.
    for len in [900, 7170, 70, 3000, 20_000u32] {
        let member = |number: u32| {
            format!("{number:x<0$}", if number.is_multiple_of(97) { 300 } else { 0 }).into_bytes()
        };
        let mut model: Vec<_> = (0..len).map(|number| (member(number), rng.random::<f64>())).collect();
        let mut set: SortedSet = model.iter().cloned().collect();
        model.sort_by(|one, other| one.1.total_cmp(&other.1));
        let (mut cursor, mut seen) = (0, HashSet::new());
        while cursor > 0 || seen.is_empty() {
            let (next, pairs) = set.scan(cursor, len as usize / 7);
            seen.extend(pairs.map(|(member, _)| member.to_vec()));
            cursor = next;
            let count = model.len() * rng.random_range(1..12) / 16;
            let start = rng.random_range(0..=model.len() - count);
            set.remove_range(start..start + count);
            assert!(model.drain(start..start + count).all(|(member, _)| set.score(&member).is_none()));
            assert!(set.range(0..set.len()).eq(model.iter().map(|(member, score)| (&member[..], *score))));
            assert!(
                model
                    .iter()
                    .enumerate()
                    .all(|(rank, (member, score))| set.rank(member) == Some((rank, *score)))
            );
        }
        assert!(model.iter().all(|(member, _)| seen.contains(member)));
        (0..500).for_each(|number| assert_eq!(set.insert(&member(len + number), -1.0), None));
        set.remove_range(0..500);
        model.iter().skip(1).for_each(|(member, _)| assert!(set.remove(member)));
        assert!(set.len() == 1 && set.memory() < 3000, "{} bytes are left", set.memory());
    }
}

#[test]
fn a_deep_tree_drains_from_either_end() {
    for from_front in [true, false] {
        let mut set = SortedSet::default();
        for number in 0..80_000u32 {
            set.insert(&number.to_be_bytes(), 0.0);
        }
        assert_eq!(set.count_members(|member| member < &70_000u32.to_be_bytes()[..]), 70_000);
        set.remove_range(if from_front { 0..79_999 } else { 1..80_000 });
        let left = if from_front { 79_999u32 } else { 0 };
        assert_eq!(set.rank(&left.to_be_bytes()), Some((0, 0.0)));
        assert!(set.memory() < 1500, "{} bytes are left", set.memory());
    }
}
