//! Several real nodes, with a fixed list or a real etcd.

mod access;
mod elastic;
mod etcd;
mod faults;
mod fixed;
mod history;
mod load;
mod membership;
mod nodes;
mod proxy;
mod settings;
mod snapshots;
mod tags;
mod tools;
