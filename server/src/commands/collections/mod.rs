//! Hashes, sets, sorted sets, lists and bits.

use crate::table::Family;

pub const FAMILIES: &[Family] = &[];
