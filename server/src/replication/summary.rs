//! Replication as the metrics show it.

use std::sync::atomic::Ordering::Relaxed;

use super::Replication;
use super::role::LinkState;

pub struct Summary {
    /// On a replica: whether its link is up, and the seconds since its primary was last heard.
    pub link: Option<(bool, f64)>,
    /// For each replica in sync: its address, and its lag in bytes and in seconds.
    pub lags: Vec<(String, u64, f64)>,
    pub offset: u64,
    pub backlog_bytes: u64,
}

impl Summary {
    pub fn of(replication: &Replication) -> Summary {
        let seconds_since =
            |then_us: u64| replication.shared.clock.monotonic_us().saturating_sub(then_us) as f64 / 1e6;
        let (role, history) = (replication.role.lock(), replication.history.lock());
        let silence = seconds_since(replication.role.heard_us.load(Relaxed));
        let lags = history.replicas().filter_map(|replica| {
            Some((
                replica.address.to_string(),
                history.backlog.end() - replica.acked?,
                seconds_since(replica.heard_us),
            ))
        });
        // A replica that has come back can be listed twice until its old connection times out.
        let lags = std::collections::BTreeMap::from_iter(lags.map(|lag| (lag.0.clone(), lag)));
        Summary {
            link: role.primary.as_ref().map(|_| (role.link == LinkState::Connected, silence)),
            lags: lags.into_values().collect(),
            offset: role.position(&history).1,
            backlog_bytes: history.backlog.memory() as u64,
        }
    }
}
