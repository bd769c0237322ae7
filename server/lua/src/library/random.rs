//! `math.random`, on POSIX's `lrand48`, so that a seed gives the numbers that it gives in Redis.

use super::Functions;
use crate::stack::{Results, Stack};

const MULTIPLIER: u64 = 0x5_DEEC_E66D;
const INCREMENT: u64 = 11;
const RANGE: u64 = i32::MAX as u64;

pub const FUNCTIONS: Functions = &[(c"random", native!(random)), (c"randomseed", native!(randomseed))];

fn seeded(seed: u32) -> u64 {
    u64::from(seed) << 16 | 0x330E
}

fn randomseed(stack: Stack) -> Results {
    let seed = stack.number_argument(1) as i64 as u32;
    stack.runtime().random_state.set(Some(seeded(seed)));
    0
}

fn random(stack: Stack) -> Results {
    let runtime = stack.runtime();
    let state = runtime.random_state.get();
    let state = state.unwrap_or_else(|| seeded(runtime.with_host(|host| host.random_seed())));
    let state = state.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT) % (1 << 48);
    runtime.random_state.set(Some(state));
    let fraction = ((state >> 17) % RANGE) as f64 / RANGE as f64;
    let bound = |index| stack.number_argument(index).trunc();
    let (low, high) = match stack.top() {
        0 => {
            stack.push_number(fraction);
            return 1;
        }
        1 => (1.0, bound(1)),
        2 => (bound(1), bound(2)),
        _ => stack.fail("wrong number of arguments"),
    };
    if low > high {
        stack.bad_argument(stack.top(), "interval is empty");
    }
    stack.push_number((fraction * (high - low + 1.0)).floor() + low);
    1
}
