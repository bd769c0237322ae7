//! State and threads that serve commands without running any.

pub mod compression;
pub mod denials;
pub mod headroom;
pub mod monitors;
pub mod scripts;
pub mod slowlog;
