//! Why a shape is not protected, or its herds get through all the same.

use serde::{Deserialize, Serialize};

use crate::AutoProtect;

/// A wait that is to outlast a load is this many times as long.
const WAIT_MARGIN: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    #[error("auto-protect is off")]
    TurnedOff,
    #[error("too few of its misses have been filled so far")]
    FewLoads,
    #[error("it is named or rewritten like sessions")]
    Session,
    #[error("it is named or used like locks")]
    Lock,
    #[error("it is named or used like counters")]
    Counter,
    #[error("its readers waited for writes that never came")]
    NeverFilled,
    #[error("it is read by GETEX, by a script or by a transaction that does more")]
    Unprotectable,
    #[error("its readers are on a shared socket or in a pipeline of other keys, and cannot wait")]
    SharedSocket,
    #[error("its readers do not write it: they poll for it, or read on a shared socket of their own")]
    OtherWriters,
    #[error("a small pool keeps the write queued behind the waiters")]
    SmallPool,
    #[error("its loads take longer than the wait")]
    SlowLoads,
    #[error("its readers have a short time-out, and hang up before the load is done")]
    ShortTimeout,
    /// The server's to say: only it knows its rules.
    #[error("its rule has no PROTECT")]
    Exempt,
}

impl Obstacle {
    /// Whether these keys' readers would gain nothing by any wait.
    pub(crate) fn rules_out_waiting(self) -> bool {
        matches!(self, Obstacle::SharedSocket | Obstacle::SmallPool | Obstacle::ShortTimeout)
    }

    /// The value of `auto-protect` that helps, given the present one.
    pub(crate) fn remedy(self, setting: Option<AutoProtect>, load_ms: u64) -> Option<AutoProtect> {
        let present = setting.unwrap_or_default();
        let wait_ms = ((load_ms as f64 * WAIT_MARGIN) as u64).next_multiple_of(100);
        let wanted = match self {
            Obstacle::TurnedOff => present,
            Obstacle::SlowLoads if wait_ms > present.wait_ms => AutoProtect { wait_ms, ..present },
            Obstacle::SlowLoads | Obstacle::OtherWriters => AutoProtect { early: true, ..present },
            _ if self.rules_out_waiting() => AutoProtect { early: true, ..present },
            _ => return None,
        };
        Some(wanted).filter(|wanted| Some(*wanted) != setting)
    }
}
