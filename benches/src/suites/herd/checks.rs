//! What herdless must show in each scenario.

use super::app::Tally;
use super::recipes::Contender;
use super::scenario::{BUDGET, Event, LEASE, LOAD, Scenario};
use crate::report::stats::Sorted;

/// Two loads, and half of one for the round trips and timers between them.
const WORST_WAIT_MS: usize = LOAD.as_millis() as usize * 5 / 2;
/// Loads of 200 ms, with a back-off that doubles from 100 ms, fit six times into the 3 s.
const BACKED_OFF_LOADS: usize = 6;

/// One measured count and the range that it must lie in.
pub struct Check {
    pub what: &'static str,
    pub measured: usize,
    pub least: usize,
    pub most: usize,
}

impl Check {
    pub fn held(&self) -> bool {
        (self.least..=self.most).contains(&self.measured)
    }
}

/// The checks that apply to one run. Peers have none.
pub fn checks(scenario: &Scenario, contender: Contender, tally: &Tally) -> Vec<Check> {
    use Contender::{Lease, Protect, Rule, Xget};
    let check = |what, measured, least, most| Check { what, measured, least, most };
    let calls = |least, most| check("origin calls", tally.origin.calls, least, most);
    let at_once = |most| check("loads at once", tally.origin.peak(), 1, most);
    let delayed = |most| check("delayed reads", tally.delayed, 0, most);
    let failed = |most| check("failed reads", tally.failed, 0, most);
    let reads = scenario.reads() as usize;
    let served =
        |least| check("reads served", tally.latencies.len() - tally.failed - tally.starved, least, reads);
    let once_per_key = calls(scenario.keys as usize, scenario.keys as usize);
    let starved = check("starved reads", tally.starved, 0, 0);
    match (scenario.event, contender) {
        (Event::Cold, Xget(_) | Lease | Protect | Rule) => vec![calls(1, 1), starved],
        (Event::Expiry, Xget(_)) => vec![at_once(1), delayed(0)],
        // LEASE serves nothing stale, so its readers wait.
        (Event::Expiry, Lease) => vec![calls(1, 1), starved],
        // The one caller that sees nil loads for itself.
        (Event::Expiry, Protect | Rule) => vec![calls(1, 1), delayed(1)],
        (Event::Deletes, Xget(_) | Lease | Rule) => {
            let worst = Sorted::new(tally.latencies.iter().copied()).max().ceil() as usize;
            let outdated = check("outdated reads", tally.outdated, 0, 0);
            // These readers pool their connections, so FENCE cannot tell which write is the load, and waits out its lease.
            let most = if matches!(contender, Rule) { (LEASE - LOAD).as_millis() as usize } else { 0 }
                + WORST_WAIT_MS;
            vec![at_once(1), starved, check("worst wait in ms", worst, 0, most), outdated]
        }
        (Event::ColdKeys, Xget(_) | Lease) => vec![at_once(BUDGET), starved],
        (Event::ColdKeys, Rule) => vec![at_once(BUDGET), once_per_key],
        (Event::Batches, Rule) => vec![once_per_key],
        (Event::DeadHolder, Xget(_) | Lease | Protect | Rule) => {
            vec![check("successors", tally.origin.calls.saturating_sub(1), 1, 1), starved]
        }
        (Event::FailingOrigin, Xget(_)) => vec![calls(2, BACKED_OFF_LOADS), failed(0), starved],
        (Event::FailingOrigin, Lease) => vec![calls(2, BACKED_OFF_LOADS), starved],
        (Event::FailingOrigin, Protect | Rule) => {
            vec![calls(1, BACKED_OFF_LOADS), failed(tally.origin.calls)]
        }
        (Event::PrimaryDies, Xget(_) | Rule) => vec![calls(0, 0), served(reads / 3)],
        (Event::Upgrade | Event::NodeJoins, Xget(_) | Rule) => vec![calls(0, 0), served(reads)],
        (Event::NodeDies { has_replica: true }, Xget(_) | Rule) => vec![calls(0, 0), served(reads / 2)],
        // One load for each of the dead node's keys, which are about half.
        (Event::NodeDies { has_replica: false }, Xget(_) | Rule) => {
            vec![calls(1, scenario.keys as usize * 2 / 3), served(reads / 2)]
        }
        // PROTECT alone promises nothing under deletes or a budget.
        _ => Vec::new(),
    }
}

/// `loads_saved` against the loads that the same reads made on Redis. It may be 5% over, since these are two runs.
pub fn savings(event: Event, tally: &Tally, on_redis: &Tally) -> Option<Check> {
    let spared = on_redis.origin.calls.saturating_sub(tally.origin.calls);
    // Of a plain herd it must see most, and elsewhere it may see none.
    let least = if matches!(event, Event::Cold | Event::Expiry) { spared * 3 / 4 } else { 0 };
    Some(Check { what: "loads_saved", measured: tally.loads_saved?, least, most: spared + spared / 20 })
}

#[cfg(test)]
mod tests {
    use super::super::origin::History;
    use super::super::scenario::SCENARIOS;
    use super::*;

    fn missed(event: Event, tally: &Tally) -> Vec<&'static str> {
        let scenario = SCENARIOS.iter().find(|scenario| scenario.event == event).unwrap();
        let contender = if event == Event::Batches { Contender::Rule } else { Contender::Xget("xfetch") };
        let checks = checks(scenario, contender, tally);
        checks.iter().filter(|check| !check.held()).map(|check| check.what).collect()
    }

    #[test]
    fn neither_a_stampede_nor_an_idle_origin_passes_any_scenario() {
        let stampede = Tally { origin: History::new([(0.0, 1); BUDGET + 1]), ..Tally::default() };
        for scenario in &SCENARIOS {
            assert!(!missed(scenario.event, &stampede).is_empty(), "{}", scenario.name);
            assert!(!missed(scenario.event, &Tally::default()).is_empty(), "{}", scenario.name);
        }
    }

    #[test]
    fn savings_may_be_neither_boasted_nor_lost() {
        let on_redis = Tally { origin: History::new([(0.0, 1); 101]), ..Tally::default() };
        let holds = |saved| {
            let tally =
                Tally { origin: History::new([(0.0, 1)]), loads_saved: Some(saved), ..Tally::default() };
            savings(Event::Cold, &tally, &on_redis).unwrap().held()
        };
        assert_eq!([5, 100, 120].map(holds), [false, true, false]);
    }

    #[test]
    fn one_bad_read_under_deletes_is_a_miss() {
        let good =
            || Tally { origin: History::new([(0.0, 1)]), latencies: vec![1.0, 410.0], ..Tally::default() };
        assert!(missed(Event::Deletes, &good()).is_empty());
        assert_eq!(missed(Event::Deletes, &Tally { starved: 1, ..good() }), ["starved reads"]);
        assert_eq!(missed(Event::Deletes, &Tally { outdated: 1, ..good() }), ["outdated reads"]);
        assert_eq!(missed(Event::Deletes, &Tally { latencies: vec![600.0], ..good() }), ["worst wait in ms"]);
    }
}
