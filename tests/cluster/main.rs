//! Several real nodes, with a fixed list or a real etcd.

mod fixed;
mod nodes;
