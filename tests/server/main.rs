//! The server over real sockets: as the real binary, or in this process with a simulated clock.

mod binary;
mod caching;
mod connections;
mod docs;
mod harness;
mod leases;
mod memory;
mod rules;
mod simulation;
mod threads;
mod tools;
mod wire;
