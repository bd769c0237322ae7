//! Who is connected: clients, their sessions and their mail.

pub mod client;
pub mod confirmation;
pub mod feed;
pub mod inbox;
pub mod outbox;
pub mod pause;
pub mod registry;
pub mod request;
pub mod session;
pub mod tracking;
