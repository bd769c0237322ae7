//! What commands do with leases. Their state is in [`crate::state`].

mod early;
mod fence;
mod fill;
mod lease;
mod load_state;
mod plain;
mod read;
mod records;
mod registry;
mod savings;
mod unfilled;
mod upkeep;
mod waiters;

pub use fill::*;
pub(crate) use lease::LeaseEnd;
pub use read::Inspection;
pub use waiters::*;
