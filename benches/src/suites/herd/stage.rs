//! The servers of one run, and what happens to them during it.

use std::sync::mpsc;
use std::thread::{scope, sleep};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use herdless_testkit::Client;

use super::app::{Tally, play};
use super::recipes::Contender;
use super::scenario::{CALM, Event, Scenario};
use super::wire::Address;
use crate::cluster::Cluster;
use crate::load::{MILLION, Request};
use crate::replicas::{add_replica, add_sentinel, upgrade};
use crate::servers::{Kind, Lab};

/// The keys that nobody reads, which an upgrade has to carry over too.
pub fn other_keys(lab: &Lab) -> u32 {
    lab.options.keys.unwrap_or(MILLION)
}

pub fn run(lab: &Lab, scenario: &'static Scenario, contender: Contender) -> Result<Tally> {
    let rule = contender.rule();
    let flags: Vec<_> = rule.iter().flat_map(|rule| ["--rule", rule]).collect();
    let start = || lab.start(contender.kind(), &flags);
    match scenario.event {
        Event::PrimaryDies => {
            let server = start()?;
            let _replica = add_replica(lab, &server, &flags)?;
            let sentinel = add_sentinel(lab, &server)?;
            disturb(scenario, contender, Address::Sentinel(sentinel.port), || {
                server.signal("KILL");
                Ok(())
            })
        }
        Event::Upgrade => {
            let write = Request::set(contender.kind(), 32);
            let mut server = lab.filled(contender.kind(), &flags, &write, other_keys(lab))?;
            let address = Address::Port(server.port);
            disturb(scenario, contender, address, || upgrade(lab, &mut server, lab.cores.server, &flags))
        }
        Event::NodeJoins => {
            let mut cluster = Cluster::start(lab, 2, &flags)?;
            let address = Address::Port(cluster.nodes[0].port);
            disturb(scenario, contender, address, || cluster.add_node(lab).and_then(|()| cluster.settle()))
        }
        Event::NodeDies { has_replica } => {
            let (nodes, replicas) = if has_replica { (4, "1") } else { (2, "0") };
            let mut cluster =
                Cluster::start(lab, nodes, &[&flags[..], &["--cluster-replicas", replicas]].concat())?;
            let address = Address::Port(cluster.nodes[0].port);
            disturb(scenario, contender, address, || cluster.kill_a_primary().and_then(|()| cluster.settle()))
        }
        _ => {
            let server = start()?;
            let tally = play(scenario, contender, Address::Port(server.port), || ())?;
            let ask = || Client::connect(server.port).info_in("stampede", "loads_saved").parse();
            Ok(Tally { loads_saved: (contender.kind() == Kind::Herdless).then(ask).transpose()?, ..tally })
        }
    }
}

/// Runs `event` shortly after the reads have begun. It gets this thread, with which its servers would end.
fn disturb<T>(
    scenario: &'static Scenario,
    contender: Contender,
    address: Address,
    event: impl FnOnce() -> Result<T>,
) -> Result<Tally> {
    let (begun, start) = mpsc::channel();
    scope(|threads| {
        let tell = move || begun.send(Instant::now()).expect("the receiver outlives this thread");
        let reads = threads.spawn(move || play(scenario, contender, address, tell));
        // Without a start, the reads have an error to give.
        let kept = start.recv().ok().map(|start| {
            sleep(CALM);
            let kept = event()?;
            ensure!(start.elapsed() < scenario.length, "the reads ended before the event did: lower --keys");
            Ok(kept)
        });
        let tally = reads.join().map_err(|_| anyhow!("the readers panicked"))??;
        kept.transpose()?;
        Ok(tally)
    })
}
