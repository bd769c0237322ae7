//! Passing commands on to the other nodes: in order, at most once, and without ever making a worker wait.

pub mod sender;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use herdless_cluster::Address;
use herdless_protocol::Output;
use parking_lot::{Mutex, RwLock};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout_at};

use self::sender::{Failure, Link, Request};
use super::ownership::View;
use crate::config::Settings;
use crate::platform::control_plane::ControlLink;

/// For all nodes to confirm a command. Clients commonly give up after 5 seconds.
pub const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(2);
/// Nodes hear of a change to the map at about the same time.
pub const CATCH_UP_PAUSE: Duration = Duration::from_millis(10);

struct Peer {
    link: Link,
    is_primary: bool,
    is_myself: bool,
}

/// The nodes, as of one version of the map.
#[derive(Default)]
struct PeerList {
    version: u64,
    by_address: BTreeMap<Address, Peer>,
}

#[derive(Default)]
pub struct Counts {
    pub sent: AtomicU64,
    pub received: AtomicU64,
    pub dropped: AtomicU64,
}

pub struct Peers {
    pub control: ControlLink,
    list: RwLock<PeerList>,
    settings: Arc<Mutex<Settings>>,
    pub counts: Arc<Counts>,
}

/// The answers that are due to one request.
struct Receipts(Vec<(Address, oneshot::Receiver<Result<(), Failure>>)>);

impl Receipts {
    /// Even after a failure the others are waited for, so that all who can be reached have been.
    async fn gather(self, deadline: Instant) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for (address, receipt) in self.0 {
            let confirmed = match timeout_at(deadline, receipt).await {
                Ok(Ok(confirmed)) => confirmed,
                Ok(Err(_)) => Err(Failure::lasting("too much is waiting for it")),
                Err(_) => Err(Failure::lasting("it has not answered in time")),
            };
            outcome =
                outcome.and(confirmed.map_err(|failure| Failure {
                    cause: format!("{address}: {}", failure.cause),
                    ..failure
                }));
        }
        outcome
    }
}

impl PeerList {
    fn ask(&self, encoded: &Bytes, is_asked: impl Fn(&Peer) -> bool) -> Receipts {
        let ask = |(address, peer): (&Address, &Peer)| {
            let (receipt, confirmation) = oneshot::channel();
            peer.link.send(Request { encoded: encoded.clone(), receipt: Some(receipt) });
            (address.clone(), confirmation)
        };
        Receipts(self.by_address.iter().filter(|(_, peer)| is_asked(peer)).map(ask).collect())
    }

    fn ask_to_invalidate(&self, words: &[Vec<u8>], includes_myself: bool) -> (u64, Receipts) {
        let version = self.version.to_string();
        let start = [&b"CLUSTER"[..], b"XTAG", version.as_bytes()];
        let encoded = encode(&start.into_iter().chain(words.iter().map(Vec::as_slice)).collect::<Vec<_>>());
        (self.version, self.ask(&encoded, |peer| peer.is_primary && (includes_myself || !peer.is_myself)))
    }
}

impl Peers {
    pub fn new(control: ControlLink, settings: &Settings) -> Peers {
        let settings = Arc::new(Mutex::new(settings.clone()));
        Peers { control, list: RwLock::default(), settings, counts: Arc::default() }
    }

    pub fn take_settings(&self, settings: &Settings) {
        self.settings.lock().clone_from(settings);
    }

    /// Keeps one link to each node. A link connects when it is first used.
    pub fn follow(&self, view: &View) {
        let uses_tls = self.settings.lock().cluster.uses_tls;
        let PeerList { version, by_address } = &mut *self.list.write();
        let mut earlier = std::mem::take(by_address);
        *version = view.layout.version;
        for seat in view.layout.seats() {
            let address = seat.address(uses_tls);
            let open =
                || Link::open(&self.control, address.clone(), self.settings.clone(), self.counts.clone());
            let link = earlier.remove(&address).map_or_else(open, |peer| peer.link);
            let is_primary = view.layout.led_by(&seat.node).is_some();
            by_address.insert(
                address,
                Peer { link, is_primary, is_myself: seat.node.address == view.myself.address },
            );
        }
    }

    pub fn publish(&self, channel: &[u8], message: &[u8]) {
        let request = encode(&[b"CLUSTER", b"RELAY", channel, message]);
        for peer in self.list.read().by_address.values().filter(|peer| !peer.is_myself) {
            if !peer.link.send(Request { encoded: request.clone(), receipt: None }) {
                self.counts.dropped.fetch_add(1, Relaxed);
            }
        }
    }

    /// Sends the words that follow `XTAG` to every other primary now. The result says whether all have confirmed.
    ///
    /// If the map changes meanwhile, keys may have gone to a node that had confirmed, this one too, so all are
    /// asked again.
    pub fn invalidate(
        self: &Arc<Peers>,
        words: &[&[u8]],
    ) -> impl Future<Output = Result<(), String>> + use<> {
        let (peers, words) = (self.clone(), words.iter().map(|word| word.to_vec()).collect::<Vec<_>>());
        let (mut version, mut receipts) = self.list.read().ask_to_invalidate(&words, false);
        async move {
            let deadline = Instant::now() + CONFIRMATION_TIMEOUT;
            loop {
                let Err(failure) = receipts.gather(deadline).await else { return Ok(()) };
                let has_changed = failure.is_passing || peers.list.read().version != version;
                if !has_changed || Instant::now() + CATCH_UP_PAUSE >= deadline {
                    return Err(failure.cause);
                }
                sleep(CATCH_UP_PAUSE).await;
                (version, receipts) = peers.list.read().ask_to_invalidate(&words, true);
            }
        }
    }

    /// Sends a command to every other node now. If it `insists`, it does so again while one says `TRYAGAIN`.
    pub fn tell_all(
        self: &Arc<Peers>,
        words: &[&[u8]],
        insists: bool,
    ) -> impl Future<Output = Result<(), String>> + use<> {
        let (peers, encoded) = (self.clone(), encode(words));
        let ask = move || peers.list.read().ask(&encoded, |peer| !peer.is_myself);
        let mut receipts = ask();
        async move {
            let deadline = Instant::now() + CONFIRMATION_TIMEOUT;
            loop {
                match receipts.gather(deadline).await {
                    Err(failure) if insists && failure.is_passing && Instant::now() < deadline => {
                        sleep(CATCH_UP_PAUSE).await
                    }
                    outcome => return outcome.map_err(|failure| failure.cause),
                }
                receipts = ask();
            }
        }
    }
}

pub fn encode(words: &[&[u8]]) -> Bytes {
    let mut out = Output::default();
    out.bulks(words);
    out.to_vec().into()
}
