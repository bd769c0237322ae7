//! What ties connections to each other.

pub mod compression;
pub mod denials;
pub mod headroom;
pub mod monitors;
pub mod scripts;
pub mod slowlog;
