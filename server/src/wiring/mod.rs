//! Start-up: the only place that knows every other folder.

pub mod offline;
