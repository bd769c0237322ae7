//! What clients saw, and the checks on it. A command took effect at some moment of its [`Span`].

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: Instant,
    pub end: Instant,
}

/// A node has set a marker to its port. Each node has one prober, and each marker is in another slot.
#[derive(Debug)]
pub struct Probe {
    pub port: u16,
    pub marker: usize,
    /// The marker had that port already.
    pub was_own: bool,
    pub span: Span,
}

/// An acknowledged write of a key's next version, or its removal by `DEL` or `XTAG`. Each key has one writer.
#[derive(Debug)]
pub struct Write {
    pub key: usize,
    pub version: Option<u64>,
    pub span: Span,
}

/// A `GET` that found a value.
#[derive(Debug)]
pub struct Read {
    pub port: u16,
    pub key: usize,
    pub version: u64,
    pub span: Span,
}

/// A load at the origin, under a lease from the node on `port`.
#[derive(Debug)]
pub struct OriginLoad {
    pub port: u16,
    pub key: usize,
    pub span: Span,
    /// Its lease had ended, or its node was gone, when it came to fill.
    pub cut_off: bool,
}

#[derive(Default)]
pub struct History {
    pub probes: Vec<Probe>,
    pub writes: Vec<Write>,
    pub reads: Vec<Read>,
    pub loads: Vec<OriginLoad>,
    /// Acknowledged values that their writers did not find again.
    pub losses: Vec<String>,
    /// The codes of the errors that probers got, and the errors that the stock client could not deal with.
    pub errors: BTreeSet<String>,
}

impl History {
    /// Slots that two nodes served at once, or that came back to a node with its old keys.
    ///
    /// While a node keeps finding its own marker, that is one tenure. It covers at least the time from its first
    /// reply to its last request.
    pub fn double_service(&self) -> Vec<String> {
        let mut tenures: BTreeMap<usize, Vec<(u16, Span)>> = BTreeMap::new();
        for probe in &self.probes {
            let tenures = tenures.entry(probe.marker).or_default();
            match tenures.iter_mut().rfind(|(port, _)| *port == probe.port).filter(|_| probe.was_own) {
                Some((_, tenure)) => tenure.end = probe.span.start,
                None => tenures.push((probe.port, Span { start: probe.span.end, end: probe.span.start })),
            }
        }
        let mut found = Vec::new();
        for (marker, tenures) in &tenures {
            for (index, (port, tenure)) in tenures.iter().enumerate() {
                let clashes = tenures[..index].iter().filter(|(_, other)| overlap(*tenure, *other));
                found.extend(clashes.map(|(other, _)| format!("marker {marker} on {port} and {other}")));
            }
        }
        found
    }

    /// Reads of a value that had been deleted or replaced before they began.
    pub fn resurrections(&self) -> Vec<String> {
        let (mut last, mut ended) = (BTreeMap::new(), BTreeMap::new());
        for write in &self.writes {
            if let Some(Some(version)) = last.insert(write.key, write.version) {
                ended.insert((write.key, version), write.span.end);
            }
        }
        let is_late =
            |read: &&Read| ended.get(&(read.key, read.version)).is_some_and(|end| *end < read.span.start);
        let describe =
            |read: &Read| format!("version {} of key {} from {}", read.version, read.key, read.port);
        self.reads.iter().filter(is_late).map(describe).collect()
    }

    /// The most loads at once, among those that are `counted`.
    pub fn peak_loads(&self, counted: impl Fn(&OriginLoad) -> bool) -> usize {
        let loads = self.loads.iter().filter(|load| counted(load));
        let mut steps: Vec<(Instant, isize)> =
            loads.flat_map(|load| [(load.span.start, 1), (load.span.end, -1)]).collect();
        steps.sort();
        let running = steps.iter().scan(0, |running, (_, step)| {
            *running += step;
            Some(*running as usize)
        });
        running.max().unwrap_or(0)
    }

    /// When each marker had been served by a request sent after `moment`, if that has happened to `markers` of them.
    pub fn all_served_after(&self, moment: Instant, markers: usize) -> Option<Instant> {
        let mut first = BTreeMap::new();
        for probe in self.probes.iter().filter(|probe| probe.span.start > moment) {
            first.entry(probe.marker).or_insert(probe.span.end);
        }
        first.values().copied().max().filter(|_| first.len() == markers)
    }
}

fn overlap(one: Span, other: Span) -> bool {
    one.start < other.end && other.start < one.end
}
