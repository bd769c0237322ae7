//! Stampede protection: its commands, its rules and its waits.

pub mod commands;
pub mod plain_reads;
pub mod rule_words;
pub mod rules;
pub mod settings;
pub mod waiting;
