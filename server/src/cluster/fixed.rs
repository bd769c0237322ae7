//! Keeping a node of a fixed list from serving slots, or keys from its dump, that a node with another list has had.
//!
//! Each node polls all others for their [`Stamp`]. It starts to serve only while none has another list, and gives up
//! its keys if one of those serves. A dump's keys are served once the stamps show that no list has changed since.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use herdless_cluster::Address;
use xxhash_rust::xxh3::xxh3_64;

use super::member::Member;
use super::peers::Failure;
use super::reconcile::reroute_clients;
use crate::replication::role;

const POLL_PAUSE: Duration = Duration::from_millis(200);
/// From saying that it serves to doing so, so that a node which must give way has heard of it.
const NOTICE: Duration = Duration::from_millis(2 * POLL_PAUSE.as_millis() as u64);
/// How long a dump's keys wait for nodes that are down, or still loading.
const DUMP_PATIENCE: Duration = Duration::from_secs(60);

/// What a node tells the others, and keeps in its dump.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// A digest of its list.
    list: u64,
    /// Drawn anew unless the node knows that it has had this list all along.
    run: u64,
    /// The sum of all nodes' runs. In what it tells, this is 0 unless it serves.
    runs: u64,
}

impl Stamp {
    fn parse(text: &str) -> Option<Stamp> {
        let mut numbers = text.split(' ').map(|number| number.parse().ok());
        Some(Stamp { list: numbers.next()??, run: numbers.next()??, runs: numbers.next()?? })
    }

    /// That of a node which has not begun to serve.
    pub fn at_start(list: &[Address], saved: &str) -> Stamp {
        let list = xxh3_64(list.iter().map(Address::to_string).collect::<Vec<_>>().join(",").as_bytes());
        let run = Stamp::parse(saved)
            .filter(|saved| saved.list == list)
            .map_or_else(rand::random, |saved| saved.run);
        Stamp { list, run, runs: 0 }
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {} {}", self.list, self.run, self.runs)
    }
}

pub fn run(member: &Member) {
    let (view, started, dump) =
        (member.ownership.view(), Instant::now(), &member.replication.persistence.state);
    let (slots, mut own) = (view.layout.servable_by(&view.myself), *member.stamp.lock());
    let saved = Stamp::parse(&dump.lock().cluster_stamp);
    // The last word of each node stands while it is silent.
    let (mut heard, mut unproven, mut claimed, mut may_have_keys) = (BTreeMap::new(), saved, None, true);
    while let Some(answers) = member.peers.poll(&["CLUSTER", "STAMP"]) {
        for (address, answer) in
            answers.into_iter().filter(|(_, answer)| !matches!(answer, Err(Failure::Unanswered(_))))
        {
            // One that refuses to say raises no objection.
            let stamp = answer.ok().and_then(|text| Stamp::parse(&text)).unwrap_or(Stamp {
                list: own.list,
                run: 0,
                runs: 0,
            });
            if heard.insert(address.clone(), stamp).is_none_or(|last| last.list != stamp.list)
                && stamp.list != own.list
            {
                tracing::warn!(peer = %address, "a node has another cluster-nodes, so only one of the two serves");
            }
        }
        let has_heard_all = heard.len() + 1 == view.layout.shards.len();
        let sum = heard.values().fold(own.run, |sum, stamp| sum.wrapping_add(stamp.run)) | 1;
        let runs =
            saved.filter(|saved| !has_heard_all && saved.run == own.run).map_or(sum, |saved| saved.runs);
        let others = || heard.values().filter(|stamp| stamp.list != own.list);
        let (is_disputed, is_displaced) = (others().next().is_some(), others().any(|stamp| stamp.runs != 0));
        unproven.take_if(|saved| {
            has_heard_all && sum == saved.runs || heard.values().any(|stamp| stamp.runs == saved.runs)
        });
        let is_outdated = |saved: &mut Stamp| {
            is_displaced || saved.list != own.list || has_heard_all || started.elapsed() >= DUMP_PATIENCE
        };
        let drops_keys = unproven.take_if(is_outdated).is_some() || is_displaced && may_have_keys;
        if drops_keys {
            tracing::warn!(
                "going on with no keys, since a node with another cluster-nodes may have served them"
            );
            drop_keys(member);
            (own.run, may_have_keys) = (if is_displaced { rand::random() } else { own.run }, false);
        }
        let claims = unproven.is_none() && !is_displaced && (claimed.is_some() || !is_disputed);
        claimed = claims.then(|| claimed.unwrap_or_else(Instant::now));
        *member.stamp.lock() = Stamp { runs: if claims { runs } else { 0 }, ..own };
        if unproven.is_none() {
            dump.lock().cluster_stamp = Stamp { runs, ..own }.to_string();
        }
        member.ownership.serve_until(if claims { u64::MAX } else { 0 });
        let serves = claimed.is_some_and(|since| since.elapsed() >= NOTICE);
        may_have_keys |= serves;
        let mut state = member.state.lock();
        state.allowed = if serves { slots.clone() } else { Default::default() };
        state.due = if claims { slots.clone() } else { Default::default() };
        member.publish(&mut state);
        drop(state);
        if member.shared.stopped.wait_for(POLL_PAUSE) {
            return;
        }
    }
}

/// Stops serving first.
fn drop_keys(member: &Member) {
    let Some(permit) = member.shared.keyspace_lock.outwait_alone() else { return };
    let ((mut keyspace, _outbox), mut state) = (member.replication.keyspace(None), member.state.lock());
    state.allowed = Default::default();
    member.publish(&mut state);
    role::forget_keys(&member.replication, &mut keyspace, &permit);
    keyspace.finish();
    reroute_clients(&member.shared);
}
