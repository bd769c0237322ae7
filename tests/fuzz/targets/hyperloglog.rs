//! Any bytes are the runs of a sparse HyperLogLog. If they count, they count the same in the dense form, before
//! and after more elements.
#![no_main]

use herdless_algorithms::hyperloglog::{EMPTY, Invalid, Sketch, Union};
use libfuzzer_sys::fuzz_target;

const HEADER_BYTES: usize = 16;
const REGISTERS: usize = 16_384;

/// A run of zeros that makes up the missing registers, which the fuzzer would seldom find.
fn padding(mut runs: &[u8]) -> Option<[u8; 2]> {
    let mut covered = 0;
    while let Some(&byte) = runs.split_off_first() {
        covered += 1 + match byte {
            ..0x40 => usize::from(byte),
            0x40..0x80 => usize::from(byte & 63) << 8 | usize::from(*runs.split_off_first()?),
            0x80.. => usize::from(byte & 3),
        };
    }
    Some((0x4000 | REGISTERS.checked_sub(covered + 1)? as u16).to_be_bytes())
}

fn count_after(sketch: Sketch<'_>, elements: &[&[u8]], max_sparse_bytes: usize) -> Result<i64, Invalid> {
    match sketch.with(elements, max_sparse_bytes)? {
        Some(changed) => Sketch::parse(&changed)?.count(),
        None => sketch.count(),
    }
}

fuzz_target!(|input: &[u8]| {
    let [choice, runs @ ..] = input else { return };
    let padding = padding(runs).filter(|_| choice & 1 == 0);
    let bytes = [&EMPTY[..HEADER_BYTES], runs, padding.as_ref().map_or(&[], |run| run)].concat();
    let sketch = Sketch::parse(&bytes).expect("a sketch's header");
    let elements: Vec<&[u8]> = input.chunks(3).take(30).collect();
    assert_eq!(count_after(sketch, &elements, usize::MAX), count_after(sketch, &elements, 0));
    let mut union = Union::default();
    assert_eq!(union.add(sketch).map(|()| union.count()), sketch.count());
    if sketch.count().is_ok() {
        let merged = union.written_over(Sketch::parse(EMPTY).expect("a sketch"), usize::from(*choice) * 4);
        assert_eq!(merged.and_then(|merged| Sketch::parse(&merged)?.count()), sketch.count());
    }
});
