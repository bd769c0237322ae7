//! The commands with which a replica introduces itself and asks for data.

use herdless_protocol::parse_integer;
use herdless_rdb::Dialect;

use super::refuse_in_cluster;
use crate::config::replication::{Address, parse_host};
use crate::exec::args::{integer, keyword};
use crate::exec::session::Replies;
use crate::exec::{Args, Context, Error, Outcome};
use crate::replication::journal::FORMAT;
use crate::replication::primary::feed::Subscription;
use crate::replication::primary::history::Purpose;
use crate::replication::role;
use crate::replication::role::LinkState;

const TOO_OLD: Error =
    Error::new("ERR a replica of herdless must be herdless, Redis 7.2 or later, or Valkey");
/// The first Valkey with fields that expire, for which it has its own kind of dump.
const VALKEY_DIALECT_SINCE: i64 = 9;

pub fn replconf(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (pairs, []) = args[1..].as_chunks() else { return Err(Error::SYNTAX) };
    for [option, value] in pairs {
        let option = keyword(option);
        if matches!(&*option, b"ACK" | b"GETACK") {
            // Neither has a reply.
            let offset = parse_integer(value).and_then(|offset| u64::try_from(offset).ok());
            if &*option == b"ACK" {
                let is_promotable = !matches!(pairs, [.., [name, b"0"]] if &*keyword(name) == b"PRIORITY");
                let mut history = cx.server.replication.history.lock();
                history.acknowledge(cx.session.client.id, offset, is_promotable, &cx.worker.outbox);
            }
            return Ok(());
        }
        if &*option == b"REPLACED" && cx.session.feed.is_some() {
            cx.server.replication.history.lock().note_replacement();
            return Ok(());
        }
        let said = cx.session.introduction.get_or_insert_default();
        match &*option {
            b"LISTENING-PORT" => said.port = integer(value)?.try_into().map_err(|_| Error::NOT_INTEGER)?,
            b"IP-ADDRESS" => said.host = Some(parse_host(value).map_err(|reason| format!("ERR {reason}"))?),
            b"NODE-ID" => said.node_id = Some(value.to_vec()),
            b"PRIMARY-ID" => said.primary_id = Some(value.to_vec()),
            b"RDB-ONLY" => said.wants_only_dump = integer(value)? != 0,
            b"CAPA" => {
                said.reads_marked_dump |= value.eq_ignore_ascii_case(b"eof");
                said.reads_journal |= *value == FORMAT.as_bytes();
            }
            // Valkey's replicas say which dumps they read.
            b"VERSION" => {
                let major = value.split(|byte| *byte == b'.').next().and_then(parse_integer);
                said.dialect =
                    if major >= Some(VALKEY_DIALECT_SINCE) { Dialect::Valkey } else { Dialect::Redis };
            }
            _ => {
                let option = option.to_ascii_lowercase();
                return Err(Error::quoting("ERR Unrecognized REPLCONF option: ", &option, ""));
            }
        }
    }
    cx.ok()
}

pub fn sync(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let said = cx.session.introduction.as_deref();
    if !said.is_some_and(|said| said.wants_only_dump && said.reads_marked_dump) {
        return Err(TOO_OLD);
    }
    subscribe(cx, Purpose::Dump, None)
}

pub fn psync(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let said = cx.session.introduction.as_deref().ok_or(TOO_OLD)?;
    if !said.reads_journal {
        let purpose = said.reads_marked_dump.then_some(Purpose::Foreign(said.dialect)).ok_or(TOO_OLD)?;
        if args.len() > 3 || cx.server.store.is_replica() {
            // Redis tries again after this code, and gives up a failover.
            return Err("NOMASTERLINK Redis and Valkey can follow herdless only while it is a primary".into());
        }
        return subscribe(cx, purpose, None);
    }
    // As in Redis, a replica names the first byte that it lacks, counting from 1.
    let offset = integer(args[2])?.checked_sub(1).and_then(|offset| u64::try_from(offset).ok());
    match &args[3..] {
        [] => {}
        [word] if &*keyword(word) == b"FAILOVER" => accept_failover(cx, args[1])?,
        _ => return Err(Error::SYNTAX),
    }
    let link = cx.server.replication.role.lock().link;
    if cx.server.store.is_replica() && link != LinkState::Connected {
        return Err("NOMASTERLINK Can't SYNC while not connected with my master".into());
    }
    subscribe(cx, Purpose::Replica, offset.map(|offset| (args[1], offset)))
}

/// The primary hands its role to this replica, and asks to follow it.
fn accept_failover(cx: &mut Context<'_>, id: &[u8]) -> Outcome {
    refuse_in_cluster(cx, "PSYNC FAILOVER")?;
    if !cx.server.store.is_replica() {
        return Err("ERR PSYNC FAILOVER can't be sent to a master.".into());
    }
    if cx.server.replication.history.lock().id.as_bytes() != id {
        return Err("ERR PSYNC FAILOVER replid must match my replid.".into());
    }
    role::promote(&cx.server.replication, cx.keyspace, cx.worker.permit());
    Ok(())
}

fn subscribe(cx: &mut Context<'_>, purpose: Purpose, position: Option<(&[u8], u64)>) -> Outcome {
    if cx.session.feed.is_some() {
        return Ok(());
    }
    let session = &*cx.session;
    if session.is_subscriber() || session.monitor || !session.unconfirmed.is_empty() {
        return Err("ERR SYNC and PSYNC are invalid with pending output".into());
    }
    let (said, client) = (*cx.session.introduction.take().unwrap_or_default(), cx.session.client.clone());
    let name = said.node_id.map(|id| {
        let history = cx.server.replication.history.lock();
        let name = history.roster.as_ref().and_then(|roster| roster.admit(&id, said.primary_id.as_deref()?));
        name.ok_or("NOMASTERLINK By the map that this node has, it is not your primary")
    });
    let name = name.transpose()?;
    let peer = client.endpoints.peer.parse::<std::net::SocketAddr>();
    let host = said.host.unwrap_or_else(|| peer.map_or("localhost".into(), |peer| peer.ip().to_string()));
    let who = (Some(client), Address { host, port: said.port });
    let subscription = Subscription::new(&cx.server.replication, purpose, who, position);
    name.into_iter().for_each(|name| subscription.take_name(name));
    cx.session.feed = Some(subscription);
    cx.session.replies = Replies::Off;
    Ok(())
}
