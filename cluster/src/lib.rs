//! Slots and membership.
