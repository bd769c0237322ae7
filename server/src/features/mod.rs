//! What ties connections to each other.

pub mod advice;
pub mod blocking;
pub mod compression;
pub mod delivery;
pub mod headroom;
pub mod killing;
pub mod leases;
pub mod listener;
pub mod pubsub;
pub mod spreading;
pub mod tags;
pub mod tracking;
pub mod transactions;
