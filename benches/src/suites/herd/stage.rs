//! The servers of one run, and what happens to them during it.

use std::sync::mpsc;
use std::thread::{scope, sleep};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};

use super::app::{Tally, play};
use super::recipes::Contender;
use super::scenario::{CALM, Event, Scenario};
use super::wire::Address;
use crate::load::closed::for_each_key;
use crate::load::{MILLION, Request};
use crate::replicas::{add_replica, add_sentinel, upgrade};
use crate::servers::Lab;

/// The keys that nobody reads, which an upgrade has to carry over too.
pub fn other_keys(lab: &Lab) -> u32 {
    lab.options.keys.unwrap_or(MILLION)
}

pub fn run(lab: &Lab, scenario: &'static Scenario, contender: Contender) -> Result<Tally> {
    let rule = contender.rule();
    let flags: Vec<_> = rule.iter().flat_map(|rule| ["--rule", rule]).collect();
    let mut server = lab.start(contender.kind(), &flags)?;
    let direct = Address::Port(server.port);
    match scenario.event {
        Event::PrimaryDies => {
            let _replica = add_replica(lab, &server, &flags)?;
            let sentinel = add_sentinel(lab, &server)?;
            disturb(scenario, contender, Address::Sentinel(sentinel.port), || {
                server.process.signal("KILL");
                Ok(())
            })
        }
        Event::Upgrade => {
            for_each_key(server.port, &Request::set(server.kind, 32), 0..other_keys(lab))?;
            server.settle()?;
            disturb(scenario, contender, direct, || upgrade(lab, &mut server, lab.cores.server, &flags))
        }
        _ => play(scenario, contender, direct, || ()),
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
