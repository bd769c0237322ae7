//! Scripts. There are none yet.

use crate::settings::Setting;
use crate::table::Family;

pub const FAMILIES: &[Family] = &[];
pub const SETTINGS: &[Setting] = &[];

/// The values of [`SETTINGS`].
#[derive(Clone, Debug, Default)]
pub struct Options {}

/// What all threads share.
#[derive(Default)]
pub struct Scripts {}

/// What each worker has for itself.
#[derive(Default)]
pub struct Engine {}
