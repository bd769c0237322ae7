//! Each algorithm against a slow and obvious one. The differential test compares them with Redis.

use herdless_algorithms::geo::{Area, Point, Shape};
use herdless_algorithms::hyperloglog::{EMPTY, Invalid, Sketch, Union};
use herdless_algorithms::subsequence;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const ALWAYS_DENSE: usize = 0;
const ALWAYS_SPARSE: usize = usize::MAX;

fn sketch_of(numbers: impl Iterator<Item = u32>, max_sparse_bytes: usize) -> Vec<u8> {
    let elements: Vec<_> = numbers.map(u32::to_le_bytes).collect();
    let elements: Vec<&[u8]> = elements.iter().map(|element| &element[..]).collect();
    parsed(EMPTY).with(&elements, max_sparse_bytes).unwrap().unwrap()
}

fn parsed(bytes: &[u8]) -> Sketch<'_> {
    Sketch::parse(bytes).unwrap()
}

fn union_of(sketches: &[&[u8]]) -> Result<Union, Invalid> {
    let mut union = Union::default();
    sketches.iter().try_for_each(|sketch| union.add(parsed(sketch))).map(|()| union)
}

#[test]
fn counts_are_within_three_standard_errors() {
    for distinct in [1, 100, 5_000, 50_000, 300_000] {
        let count = parsed(&sketch_of(0..distinct, 3000)).count().unwrap();
        assert!((count as f64 / f64::from(distinct) - 1.0).abs() < 3.0 * 0.0081, "{count} for {distinct}");
    }
}

#[test]
fn a_union_is_the_sketch_of_all_elements_in_either_form() {
    for (size, forms) in
        [(100_000, [ALWAYS_DENSE; 2]), (3_000, [ALWAYS_SPARSE, ALWAYS_DENSE]), (3_000, [ALWAYS_SPARSE; 2])]
    {
        let (first, second) = (sketch_of(0..size, forms[0]), sketch_of(size / 2..size * 2, forms[1]));
        let whole = sketch_of(0..size * 2, ALWAYS_DENSE);
        let union = union_of(&[&first, &second]).unwrap();
        let merged = union.written_over(parsed(&first), ALWAYS_SPARSE).unwrap();
        assert_eq!(parsed(&merged).is_dense(), forms.contains(&ALWAYS_DENSE));
        assert_eq!([Ok(union.count()), parsed(&merged).count()], [parsed(&whole).count(); 2]);
        let made_dense = union_of(&[&merged]).unwrap().written_over(parsed(EMPTY), ALWAYS_DENSE).unwrap();
        assert!(made_dense == whole, "{size} elements");
    }
}

#[test]
fn runs_that_do_not_add_up_are_corrupt() {
    let sound = sketch_of(0..50, ALWAYS_SPARSE);
    // Enough long runs to overflow a 32-bit sum.
    let endless = [&sound, &b"\x7f\xff".repeat(1 << 18)[..], b"\x80"].concat();
    for damaged in [&sound[..16], &sound[..sound.len() - 1], &[&sound[..], b"\x80"].concat(), &endless] {
        assert_eq!(parsed(damaged).count(), Err(Invalid::Corrupt));
        assert_eq!(union_of(&[damaged]).err(), Some(Invalid::Corrupt));
        assert_eq!(parsed(damaged).with(&[b"new"], ALWAYS_DENSE), Err(Invalid::Corrupt));
    }
    let dense = sketch_of(0..50, ALWAYS_DENSE);
    for other in [&b""[..], &sound[..15], &dense[..dense.len() - 1], &[b"HYLL\x02", &sound[5..]].concat()] {
        assert_eq!(Sketch::parse(other).err(), Some(Invalid::NotASketch));
    }
}

#[test]
fn the_cells_of_a_search_hold_each_point_inside_once() {
    let (rng, mut inside) = (&mut StdRng::seed_from_u64(1), 0);
    for _ in 0..1000 {
        let centre = Point::new(rng.random_range(-180.0..180.0), rng.random_range(-75.0..75.0)).unwrap();
        let size = 10f64.powf(rng.random_range(0.0..5.7));
        let shapes = [Shape::Circle { radius: size }, Shape::Box { width: size * 2.0, height: size }];
        let shape = shapes[rng.random_range(0..2)];
        let area = Area::new(centre, shape);
        for _ in 0..30 {
            let [east, north] = [3.0, 1.0].map(|spread| rng.random_range(-spread..spread) * size / 111e3);
            let longitude = (centre.longitude + east + 180.0).rem_euclid(360.0) - 180.0;
            let score = Point::new(longitude, centre.latitude + north).unwrap().score();
            let point = Point::from_score(score);
            let corner = Point { longitude: centre.longitude, ..point };
            let is_inside = match shape {
                Shape::Circle { radius } => centre.distance(point) <= radius,
                Shape::Box { width, height } => {
                    point.distance(corner) <= width / 2.0 && centre.distance(corner) <= height / 2.0
                }
            };
            assert_eq!(area.distance_within(point).is_some(), is_inside, "{centre:?} {shape:?} {point:?}");
            if is_inside {
                assert_eq!(
                    area.scores().filter(|scores| scores.contains(&score)).count(),
                    1,
                    "{centre:?} {size}"
                );
                inside += 1;
            }
        }
    }
    assert!(inside > 5000, "{inside}");
}

#[test]
fn subsequences_are_common_and_as_long_as_the_table_says() {
    let rng = &mut StdRng::seed_from_u64(1);
    for letters in [1, 2, 4, 26, 255].repeat(20) {
        let [first, second] = [(); 2].map(|()| {
            (0..rng.random_range(0..200)).map(|_| rng.random_range(0..=letters)).collect::<Vec<u8>>()
        });
        let mut row = vec![0; second.len() + 1];
        for byte in &first {
            let above = row.clone();
            for (j, other) in second.iter().enumerate() {
                row[j + 1] = if byte == other { above[j] + 1 } else { row[j].max(above[j + 1]) };
            }
        }
        let (runs, mut ends) = (subsequence::runs(&first, &second), [first.len(), second.len()]);
        for run in &runs {
            assert_eq!(
                first[run.starts[0]..ends[0]][..run.length],
                second[run.starts[1]..ends[1]][..run.length]
            );
            ends = run.starts;
        }
        let lengths = [subsequence::length(&first, &second), runs.iter().map(|run| run.length).sum()];
        assert_eq!(lengths, [row[second.len()]; 2]);
    }
}
