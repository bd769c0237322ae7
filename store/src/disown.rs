//! Giving up keys that another server now owns.
