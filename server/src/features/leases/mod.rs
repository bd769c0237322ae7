//! Stampede protection: its commands, its rules and its waits.

pub mod commands;
pub mod rules;
pub mod waiting;
