use std::collections::BTreeSet;

use herdless_collections::Set;
use rand::Rng;

use crate::Run;

fn check_against_model(run: &mut Run, member: fn(&mut Run) -> Vec<u8>) {
    let (mut set, mut model) = (Set::default(), BTreeSet::new());
    while run.next_step() {
        let member = member(run);
        assert_eq!(set.contains(&member), model.contains(&member));
        if run.should_add() {
            assert_eq!(set.insert(&member), model.insert(member));
        } else {
            assert_eq!(set.remove(&member), model.remove(&member));
        }
        assert_eq!(set.len(), model.len());
        if run.should_compare_all() {
            let mut members: Vec<_> = set.iter().map(|member| member.to_vec()).collect();
            assert!(members.iter().enumerate().take(50).all(|(index, member)| *set.nth(index) == **member));
            members.sort();
            assert!(members.iter().eq(&model));
        }
    }
    model.iter().for_each(|member| assert!(set.remove(member)));
    assert!(set.memory() < 400, "{} bytes are left", set.memory());
}

#[test]
fn behaves_as_a_set_of_strings() {
    Run::each(|run| check_against_model(run, Run::string));
}

#[test]
fn behaves_as_a_set_of_integers_of_every_width() {
    Run::each(|run| {
        check_against_model(run, |run| {
            if run.long_strings && run.rng.random_ratio(1, 100) {
                return run.string();
            }
            let id = run.rng.random_range(0..run.universe) as i64;
            let edge = [i64::MAX, i64::MIN][id as usize % 2] >> (63 - id / 2 % 64);
            edge.wrapping_add(id / 128).to_string().into_bytes()
        })
    });
}

#[test]
fn only_canonical_integers_are_stored_as_numbers() {
    for member in ["+1", "01", "-0", "1 ", "", "-", "9223372036854775808"] {
        let mut set = Set::default();
        set.insert(member.as_bytes());
        assert_eq!((set.encoding(), &*set.nth(0)), ("listpack", member.as_bytes()));
    }
}
