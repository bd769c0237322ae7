//! Applications' traffic, played to a watcher in simulated time.

mod applications;
mod bounds;
mod shapes;
mod traffic;
