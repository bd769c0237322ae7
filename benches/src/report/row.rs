//! One measure of several contenders over the rounds, and whether herdless meets its target.

use std::fmt;

use super::stats::Sorted;
use crate::servers::Kind;

/// The contender that targets are about.
pub const SUBJECT: &str = Kind::Herdless.name();
const PEERS: [&str; 2] = [Kind::Redis.name(), Kind::Valkey.name()];

/// What a figure must be.
#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

impl Bound {
    pub fn holds(self, figure: f64) -> bool {
        match self {
            Bound::AtLeast(limit) => figure >= limit,
            Bound::AtMost(limit) => figure <= limit,
            Bound::Under(limit) => figure < limit,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Bound::AtLeast(limit) => write!(f, "at least {limit}"),
            Bound::AtMost(limit) => write!(f, "at most {limit}"),
            Bound::Under(limit) => write!(f, "under {limit}"),
        }
    }
}

/// What a bound applies to.
#[derive(Clone, Copy)]
pub enum Target {
    /// The ratio to the best Redis, Valkey or Pogocache contender of the same round.
    Peers(Bound),
    /// The ratio to the named contender in the same round.
    Against(&'static str, Bound),
    /// herdless's own figure.
    Absolute(Bound),
}

/// A table's row: each contender's figure in each round.
pub struct Row {
    pub label: String,
    pub target: Option<Target>,
    pub series: Vec<(String, Vec<f64>)>,
}

impl Row {
    /// Adds a contender's figure for its next round.
    pub fn record(&mut self, contender: &str, figure: f64) {
        match self.series.iter_mut().find(|(name, _)| name == contender) {
            Some((_, rounds)) => rounds.push(figure),
            None => self.series.push((contender.to_owned(), vec![figure])),
        }
    }

    pub fn rounds(&self, contender: &str) -> Option<&[f64]> {
        self.series.iter().find(|(name, _)| name == contender).map(|(_, rounds)| &rounds[..])
    }

    /// herdless's ratio to the target's baseline, round by round. None if either did not run.
    pub fn ratios(&self) -> Option<Vec<f64>> {
        let (baselines, bound) = match &self.target? {
            Target::Peers(bound) => ([&PEERS[..], &[Kind::Pogocache.name()]].concat(), *bound),
            Target::Against(name, bound) => (vec![*name], *bound),
            Target::Absolute(_) => return None,
        };
        let better = if matches!(bound, Bound::AtLeast(_)) { f64::max } else { f64::min };
        let rivals =
            self.series.iter().filter(|(name, _)| baselines.iter().any(|start| name.starts_with(start)));
        let best = |round: usize| rivals.clone().map(|(_, rounds)| rounds[round]).reduce(better);
        self.rounds(SUBJECT)?.iter().enumerate().map(|(round, own)| Some(own / best(round)?)).collect()
    }

    /// The ratio, the target and the verdict, as a table shows them.
    pub fn judgement(&self) -> [String; 3] {
        let Some(target) = self.target else { return Default::default() };
        let ratios = self.ratios().map(Sorted::new);
        let (bound, judged, unit) = match target {
            Target::Absolute(bound) => {
                (bound, self.rounds(SUBJECT).map(|own| Sorted::new(own.to_vec()).median()), "")
            }
            Target::Peers(bound) | Target::Against(_, bound) => {
                (bound, ratios.as_ref().map(Sorted::median), "×")
            }
        };
        let ran = |peer: &&str| self.series.iter().any(|(name, _)| name.starts_with(peer));
        let absent = PEERS.into_iter().find(|peer| matches!(target, Target::Peers(_)) && !ran(peer));
        let verdict = match (judged.map(|figure| bound.holds(figure)), absent) {
            (None, _) => "not judged".into(),
            (Some(false), _) => "**missed**".into(),
            (Some(true), None) => "met".into(),
            (Some(true), Some(peer)) => format!("met without {peer}"),
        };
        [ratios.map(|ratios| ratios.summary()).unwrap_or_default(), format!("{bound}{unit}"), verdict]
    }
}

#[cfg(test)]
mod tests {
    use super::Bound::*;
    use super::*;

    fn judge(target: Target, series: &[(&str, &[f64])]) -> String {
        let series = series.iter().map(|(name, rounds)| (name.to_string(), rounds.to_vec())).collect();
        Row { label: String::new(), target: Some(target), series }.judgement().join(" | ")
    }

    #[test]
    fn each_round_is_compared_with_its_own_better_peer() {
        let series: &[(&str, &[f64])] = &[
            ("herdless", &[20.0, 60.0, 40.0]),
            ("Redis", &[10.0, 10.0, 40.0]),
            ("Valkey", &[5.0, 20.0, 10.0]),
            ("memcached", &[99.0, 99.0, 1.0]),
        ];
        assert_eq!(judge(Target::Peers(AtLeast(2.0)), series), "2 (1 to 3) | at least 2× | met");
        assert_eq!(judge(Target::Peers(AtLeast(2.1)), series), "2 (1 to 3) | at least 2.1× | **missed**");
        assert_eq!(judge(Target::Peers(AtMost(4.0)), series), "4 (4 to 6) | at most 4× | met");
        assert_eq!(judge(Target::Peers(Under(4.0)), series), "4 (4 to 6) | under 4× | **missed**");
    }

    #[test]
    fn every_policy_of_a_peer_competes() {
        let series: &[(&str, &[f64])] =
            &[("herdless", &[9.0]), ("Redis lru", &[20.0]), ("Redis lfu", &[9.0])];
        assert_eq!(judge(Target::Peers(AtMost(0.93)), series), "1 | at most 0.93× | **missed**");
    }

    #[test]
    fn an_absent_contender_never_passes_for_a_win() {
        let target = Target::Peers(AtLeast(1.0));
        assert_eq!(judge(target, &[("herdless", &[2.0])]), " | at least 1× | not judged");
        assert_eq!(judge(target, &[("Redis", &[2.0])]), " | at least 1× | not judged");
        let one_peer = judge(target, &[("herdless", &[2.0]), ("Redis", &[1.0])]);
        assert_eq!(one_peer, "2 | at least 1× | met without Valkey");
        assert!(!AtLeast(1.0).holds(f64::NAN) && !AtMost(1.0).holds(f64::NAN));
    }

    #[test]
    fn other_targets_ignore_the_peers() {
        let series: &[(&str, &[f64])] = &[("herdless", &[8.0]), ("GET", &[10.0]), ("Redis", &[99.0])];
        assert_eq!(judge(Target::Against("GET", AtLeast(0.8)), series), "0.800 | at least 0.8× | met");
        assert_eq!(judge(Target::Absolute(Under(8.0)), series), " | under 8 | **missed**");
    }
}
