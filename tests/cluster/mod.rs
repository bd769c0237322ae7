//! Several real nodes, with a fixed list or a real etcd.

mod access;
mod elastic;
mod etcd;
mod faults;
mod fixed;
mod history;
mod load;
mod membership;
mod moves;
mod nodes;
mod outages;
mod replicas;
mod rules;
mod settings;
mod snapshots;
mod stage;
mod tags;
mod tls;
mod tools;
mod writer;
