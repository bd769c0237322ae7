use herdless_collections::{End, List};
use rand::Rng;

use crate::Run;

#[test]
fn behaves_as_a_vector() {
    Run::each(|run| {
        let (mut list, mut model) = (List::default(), Vec::new());
        while run.next_step() {
            let element = run.string();
            let end = if run.rng.random() { End::Front } else { End::Back };
            if run.should_add() {
                let index =
                    [0, model.len(), run.rng.random_range(0..=model.len())][run.rng.random_range(0..3)];
                list.insert(index, &element);
                model.insert(index, element);
            } else if run.rng.random_ratio(1, 50) {
                let limit = run.rng.random_range(1..4);
                let mut matches: Vec<_> = (0..model.len()).filter(|&index| model[index] == element).collect();
                matches = matches[end.take(limit, matches.len())].to_vec();
                assert_eq!(list.remove_matches(&element, end, limit), matches.len());
                matches.into_iter().rev().for_each(|index| drop(model.remove(index)));
            } else {
                let longest = if run.rng.random_ratio(1, 200) { 2000 } else { 2 };
                let indexes =
                    if run.rng.random() { end.take(1, model.len()) } else { run.range(model.len(), longest) };
                list.remove_range(indexes.clone());
                model.drain(indexes);
            }
            assert_eq!(list.len(), model.len());
            if run.should_compare_all() {
                assert!(list.iter().eq(&model));
                let indexes = run.range(model.len(), 2000);
                assert!(list.range(indexes.clone()).rev().eq(model[indexes].iter().rev()));
                let bytes: usize = model.iter().map(|element| element.len() + 2).sum();
                assert!((bytes..bytes * 3 / 2 + 400).contains(&list.memory()));
            }
        }
        list.remove_range(0..list.len());
        assert_eq!((list.memory(), list.encoding()), (0, "listpack"));
    });
}
