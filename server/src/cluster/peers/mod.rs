//! Passing commands on to the other nodes: in order, at most once, and without ever making a worker wait.

mod sender;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use herdless_cluster::Address;
use parking_lot::RwLock;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout_at};

use self::sender::{PeerSender, Request};
use super::ownership::View;
use crate::config::cluster::{peer_login, peer_tls};
use crate::platform::control_plane::ControlLink;
use crate::platform::peer_connection::{PeerConnection, encode};
use crate::shared::Shared;

/// For all nodes to confirm a command. Clients commonly give up after 5 seconds.
pub const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(2);
/// Nodes hear of a change to the map at about the same time.
pub const CATCH_UP_PAUSE: Duration = Duration::from_millis(10);
/// For any one write to a node, or reply.
const PATIENCE: Duration = Duration::from_secs(5);

/// Why a node has not confirmed a request.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it answered \"-{0}\"")]
    Refused(String),
    #[error("{0}")]
    Unanswered(String),
}

impl Failure {
    pub fn has_code(&self, code: &str) -> bool {
        matches!(self, Failure::Refused(error) if error.split(' ').next() == Some(code))
    }
}

/// Connects to a node, and logs in.
pub fn connect(shared: &Arc<Shared>, Address { host, port }: &Address) -> io::Result<PeerConnection> {
    let (settings, shared) = (shared.settings(), shared.clone());
    let check = move |_| {
        if shared.stopped.is_set() { Err(io::Error::other("this node is stopping")) } else { Ok(()) }
    };
    let mut connection = PeerConnection::connect(
        host,
        *port,
        peer_tls(&settings).map_err(io::Error::other)?,
        Box::new(check),
    )?;
    connection.patience = PATIENCE;
    if let Some([user, password]) = peer_login(&settings) {
        connection
            .ask(&["AUTH", &user, &password])?
            .map_err(|error| io::Error::other(Failure::Refused(error)))?;
    }
    Ok(connection)
}

/// An open connection to another node.
pub struct Link {
    pub node: String,
    pub opened_unix_ms: i64,
    pub queued_bytes: usize,
}

struct Peer {
    id: String,
    sender: Arc<PeerSender>,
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
    shared: Arc<Shared>,
    list: RwLock<PeerList>,
    pub counts: Counts,
}

/// The answers that are due to one request.
struct Receipts(Vec<(Address, oneshot::Receiver<Result<String, Failure>>)>);

impl Receipts {
    /// Even after a failure the others are waited for, so that all who can be reached have been.
    async fn gather(self, deadline: Instant) -> Vec<(Address, Result<String, Failure>)> {
        let mut answers = Vec::new();
        for (address, receipt) in self.0 {
            let answer = match timeout_at(deadline, receipt).await {
                Ok(Ok(answer)) => answer,
                Ok(Err(_)) => Err(Failure::Unanswered("too much is waiting for it".into())),
                Err(_) => Err(Failure::Unanswered("it has not answered in time".into())),
            };
            answers.push((address, answer));
        }
        answers
    }
}

impl Peers {
    pub fn new(control: ControlLink, shared: Arc<Shared>) -> Peers {
        Peers { control, shared, list: RwLock::default(), counts: Counts::default() }
    }

    /// Keeps one sender for each node. It connects when it is first used.
    pub fn follow(&self, view: &View) {
        let uses_tls = self.shared.settings().cluster.uses_tls;
        let PeerList { version, by_address } = &mut *self.list.write();
        let mut earlier = std::mem::take(by_address);
        *version = view.layout.version;
        for seat in view.layout.seats() {
            let address = seat.address(uses_tls);
            let sender =
                earlier.remove(&address).map_or_else(|| PeerSender::new(address.clone()), |peer| peer.sender);
            let is_primary = view.layout.led_by(&seat.node).is_some();
            by_address.insert(
                address,
                Peer {
                    id: seat.node.id.clone(),
                    sender,
                    is_primary,
                    is_myself: seat.node.address == view.myself.address,
                },
            );
        }
    }

    pub fn links(&self) -> Vec<Link> {
        self.list.read().by_address.values().filter_map(|peer| peer.sender.link(&peer.id)).collect()
    }

    pub fn publish(self: &Arc<Peers>, channel: &[u8], message: &[u8]) {
        let encoded = Bytes::from(encode(&[&b"CLUSTER"[..], b"RELAY", channel, message]));
        for peer in self.list.read().by_address.values().filter(|peer| !peer.is_myself) {
            if !peer.sender.send(Request { encoded: encoded.clone(), receipt: None }, self) {
                self.counts.dropped.fetch_add(1, Relaxed);
            }
        }
    }

    fn ask(self: &Arc<Peers>, list: &PeerList, encoded: Bytes, is_asked: impl Fn(&Peer) -> bool) -> Receipts {
        let ask = |(address, peer): (&Address, &Peer)| {
            let (receipt, answer) = oneshot::channel();
            peer.sender.send(Request { encoded: encoded.clone(), receipt: Some(receipt) }, self);
            (address.clone(), answer)
        };
        Receipts(list.by_address.iter().filter(|(_, peer)| is_asked(peer)).map(ask).collect())
    }

    /// Makes a request now, and says later whether all have confirmed it. If it `insists`, it does so again while a
    /// node says `TRYAGAIN` or the map changes. `ask` is told whether it is a repetition.
    fn spread<A: Fn(&Arc<Peers>, &PeerList, bool) -> Receipts>(
        self: &Arc<Peers>,
        insists: bool,
        ask: A,
    ) -> impl Future<Output = Result<(), String>> + use<A> {
        let peers = self.clone();
        let ask = move |peers: &Arc<Peers>, is_repeated| {
            let list = peers.list.read();
            (list.version, ask(peers, &list, is_repeated))
        };
        let (mut version, mut receipts) = ask(&peers, false);
        async move {
            let deadline = Instant::now() + CONFIRMATION_TIMEOUT;
            loop {
                let mut answers = receipts.gather(deadline).await.into_iter();
                let failed = answers.find_map(|(address, answer)| Some((address, answer.err()?)));
                let Some((address, failure)) = failed else { return Ok(()) };
                let has_changed = failure.has_code("TRYAGAIN") || peers.list.read().version != version;
                if !insists || !has_changed || Instant::now() + CATCH_UP_PAUSE >= deadline {
                    return Err(format!("{address}: {failure}"));
                }
                sleep(CATCH_UP_PAUSE).await;
                (version, receipts) = ask(&peers, true);
            }
        }
    }

    /// Sends the words that follow `XTAG` to every other primary. If the map changes meanwhile, keys may have gone
    /// to a node that had confirmed, this one too, so all are asked again.
    pub fn invalidate(
        self: &Arc<Peers>,
        words: &[&[u8]],
    ) -> impl Future<Output = Result<(), String>> + use<> {
        let words: Vec<Vec<u8>> = words.iter().map(|word| word.to_vec()).collect();
        self.spread(true, move |peers, list, is_repeated| {
            let start = ["CLUSTER".into(), "XTAG".into(), list.version.to_string().into_bytes()];
            let encoded = encode(&[&start[..], &words].concat());
            peers.ask(list, encoded.into(), |peer| peer.is_primary && (is_repeated || !peer.is_myself))
        })
    }

    /// Blocks for every other node's answer, unless the server ends first.
    pub fn poll(self: &Arc<Peers>, words: &[&str]) -> Option<Vec<(Address, Result<String, Failure>)>> {
        let receipts = self.ask(&self.list.read(), encode(words).into(), |peer| !peer.is_myself);
        self.control.wait(receipts.gather(Instant::now() + CONFIRMATION_TIMEOUT))
    }

    /// Sends a command to every other node.
    pub fn tell_all(
        self: &Arc<Peers>,
        words: &[&str],
        insists: bool,
    ) -> impl Future<Output = Result<(), String>> + use<> {
        let encoded = Bytes::from(encode(words));
        self.spread(insists, move |peers, list, _| peers.ask(list, encoded.clone(), |peer| !peer.is_myself))
    }
}
