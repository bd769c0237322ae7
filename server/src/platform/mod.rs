//! What the process gets from the machine: memory, clocks, threads and the log.

pub mod allocator;
pub mod clock;
pub mod host;
pub mod logging;
