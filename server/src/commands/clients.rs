//! `CLIENT`: names, lists, pauses and kills.

use herdless_protocol::parse_integer;

use super::tracking;
use crate::exec::args::{at_least, integer, is, keyword};
use crate::exec::session::Replies;
use crate::exec::wait::blocking;
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, Outcome, args};
use crate::shared::client::{Activity, Client, Mail};
use crate::shared::gate::{Reason, Scope};

const OWN: Flags = flags!(NO_SCRIPT | LOADING | STALE);
const OTHERS: Flags = OWN.union(Flags::ADMIN);
const EVERYWHERE: &str = "request_policy:all_nodes response_policy:all_succeeded";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "connection", category: Category::CONNECTION, commands: &[
    Command::container("client", "Shows and changes connections.", &[
        Command::new("client|id", 2, id, OWN, &[]).doc("", "Gives this connection's number."),
        Command::new("client|setname", 3, setname, OWN, &[]).doc("name", "Names this connection.").tips(EVERYWHERE),
        Command::new("client|getname", 2, getname, OWN, &[]).doc("", "Gives this connection's name."),
        Command::new("client|setinfo", 4, setinfo, OWN, &[])
            .doc("<LIB-NAME name | LIB-VER version>", "Says which library this connection uses.").tips(EVERYWHERE),
        Command::new("client|info", 2, info, OWN, &[]).doc("", "Describes this connection.").tips("nondeterministic_output"),
        Command::new("client|list", -2, list, OTHERS, &[])
            .doc("[TYPE <NORMAL | MASTER | REPLICA | PUBSUB> | ID id [id ...]]", "Describes connections.").tips("nondeterministic_output"),
        Command::new("client|kill", -3, kill, OTHERS, &[])
            .doc("[ip:port] [ID id] [TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [USER username] [ADDR ip:port] [LADDR ip:port] \
                  [SKIPME <YES | NO>] [MAXAGE seconds]", "Closes connections."),
        Command::new("client|unblock", -3, unblock, OTHERS.union(Flags::OWN_LOCKS), &[]).doc("id [TIMEOUT | ERROR]", "Ends another connection's blocking command."),
        Command::new("client|pause", -3, pause, OTHERS.union(Flags::WHOLE_KEYSPACE), &[])
            .doc("timeout [WRITE | ALL]", "Holds back all commands, or those that may write, for some milliseconds."),
        Command::new("client|unpause", 2, unpause, OTHERS.union(Flags::WHOLE_KEYSPACE), &[]).doc("", "Ends a pause of writes."),
        Command::new("client|reply", 3, reply, OWN.union(Flags::ALWAYS_REPLIES), &[]).doc("<ON | OFF | SKIP>", "Turns replies on or off."),
        Command::new("client|no-touch", 3, no_touch, OWN, &[]).doc("<ON | OFF>", "Keeps this connection's reads from counting as use."),
        Command::new("client|no-evict", 3, no_evict, OTHERS, &[]).doc("<ON | OFF>", "Exempts this connection from maxmemory-clients."),
        Command::new("client|tracking", -3, tracking::tracking, OWN, &[])
            .doc("<ON | OFF> [REDIRECT id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
                 "Has this connection told when keys that it caches change."),
        Command::new("client|caching", 3, tracking::caching, OWN, &[]).doc("<YES | NO>", "Tracks the next command's keys, or leaves them out."),
        Command::new("client|getredir", 2, tracking::getredir, OWN, &[]).doc("", "Gives the connection that gets this one's invalidations."),
        Command::new("client|trackinginfo", 2, tracking::trackinginfo, OWN, &[]).doc("", "Gives this connection's tracking options."),
        Command::help("client|help"),
    ]),
]};

/// Text that cannot break a line of `CLIENT LIST`.
fn plain_word(bytes: &[u8]) -> Option<String> {
    bytes.iter().all(u8::is_ascii_graphic).then(|| String::from_utf8_lossy(bytes).into_owned())
}

pub fn client_name(bytes: &[u8]) -> Outcome<String> {
    plain_word(bytes)
        .ok_or(Error::new("ERR Client names cannot contain spaces, newlines or special characters."))
}

fn id(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.int(cx.session.client.id as i64);
    Ok(())
}

fn setname(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.session.client.identity.lock().name = client_name(args[2])?;
    cx.ok()
}

fn getname(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.bulk_or_nil(Some(&cx.session.client.identity.lock().name).filter(|name| !name.is_empty()));
    Ok(())
}

fn setinfo(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let identity = &mut *cx.session.client.identity.lock();
    let field = match &*keyword(args[2]) {
        b"LIB-NAME" => &mut identity.library,
        b"LIB-VER" => &mut identity.library_version,
        _ => return Err(Error::quoting("ERR Unrecognized option '", args[2], "'")),
    };
    *field = plain_word(args[3]).ok_or_else(|| {
        Error::quoting("ERR ", args[2], " cannot contain spaces, newlines or special characters.")
    })?;
    cx.session.is_shared |= herdless_advice::shares_its_socket(&identity.library);
    cx.out.ok();
    Ok(())
}

fn reply_with_lines(cx: &mut Context<'_>, clients: &[std::sync::Arc<Client>]) -> Outcome {
    cx.session.publish(0, cx.out);
    let now_us = cx.keyspace.now().monotonic_us;
    cx.out.verbatim(b"txt", clients.iter().map(|client| client.describe(now_us)).collect::<String>());
    Ok(())
}

fn info(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let me = [cx.session.client.clone()];
    reply_with_lines(cx, &me)
}

type Filter<'a> = Box<dyn Fn(&Client) -> bool + 'a>;

fn type_filter(name: &[u8]) -> Outcome<Filter<'static>> {
    let is_of_type: fn(&Activity) -> bool = match &*keyword(name) {
        b"NORMAL" => |activity| !(activity.is_subscriber() || activity.is_replica || activity.is_primary),
        b"PUBSUB" => Activity::is_subscriber,
        b"MASTER" | b"PRIMARY" => |activity| activity.is_primary,
        b"REPLICA" | b"SLAVE" => |activity| activity.is_replica,
        _ => return Err(Error::quoting("ERR Unknown client type '", name, "'")),
    };
    Ok(Box::new(move |client| is_of_type(&client.activity.lock())))
}

fn list(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let registry = &cx.server.clients;
    let clients = match &args[2..] {
        [] => registry.all(),
        [option, name] if is(option, "TYPE") => {
            let wanted = type_filter(name)?;
            registry.all().into_iter().filter(|client| wanted(client)).collect()
        }
        [option, ids @ ..] if is(option, "ID") && !ids.is_empty() => {
            let ids: Option<Vec<_>> = ids.iter().map(|id| parse_integer(id)).collect();
            ids.ok_or("ERR Invalid client ID")?.into_iter().filter_map(|id| registry.get(id as u64)).collect()
        }
        _ => return Err(Error::SYNTAX),
    };
    reply_with_lines(cx, &clients)
}

/// The filters of `CLIENT KILL`'s long form.
fn kill_filters<'a>(cx: &Context<'_>, words: Args<'a>) -> Outcome<Vec<Filter<'a>>> {
    let (mut filters, mut skip_me, mut words) = (Vec::<Filter<'a>>::new(), true, words.iter());
    let (me, now_us) = (cx.session.client.id, cx.keyspace.now().monotonic_us);
    while let Some(option) = words.next() {
        let value = args::value(&mut words)?;
        match &*keyword(option) {
            b"ID" => {
                let id = at_least(1, value, "ERR client-id should be greater than 0")?;
                filters.push(Box::new(move |client| client.id == id as u64));
            }
            b"MAXAGE" => {
                parse_integer(value).ok_or("ERR maxage is not an integer or out of range")?;
                let seconds = at_least(1, value, "ERR maxage should be greater than 0")? as u64;
                filters.push(Box::new(move |client| {
                    now_us.saturating_sub(client.connected_us) / 1_000_000 >= seconds
                }));
            }
            b"TYPE" => filters.push(type_filter(value)?),
            b"ADDR" => filters.push(Box::new(move |client| client.endpoints.peer.as_bytes() == value)),
            b"LADDR" => filters.push(Box::new(move |client| client.endpoints.local.as_bytes() == value)),
            b"USER" if cx.worker.settings.security.users.get(value).is_none() => {
                return Err(Error::quoting("ERR No such user '", value, "'"));
            }
            b"USER" => filters.push(Box::new(move |client| client.identity.lock().user.as_bytes() == value)),
            b"SKIPME" => skip_me = args::choice(value, b"YES", b"NO")?,
            _ => return Err(Error::SYNTAX),
        }
    }
    filters.push(Box::new(move |client| !skip_me || client.id != me));
    Ok(filters)
}

/// Closes the connections that are `wanted`, this one after its reply, and counts them.
pub fn kill_clients(cx: &mut Context<'_>, wanted: impl Fn(&Client) -> bool) -> usize {
    let victims: Vec<_> = cx.server.clients.all().into_iter().filter(|client| wanted(client)).collect();
    for client in &victims {
        if client.id == cx.session.client.id {
            cx.session.closing = true;
        } else {
            cx.worker.outbox.post(client, Mail::Kill);
            // It is gone from the lists at once, although its worker has yet to close it.
            client.killed.store(true, std::sync::atomic::Ordering::Relaxed);
        }
    }
    victims.len()
}

fn kill(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if let [_, _, address] = args {
        if kill_clients(cx, |client| client.endpoints.peer.as_bytes() == *address) == 0 {
            return Err("ERR No such client".into());
        }
        cx.out.ok();
    } else {
        let filters = kill_filters(cx, &args[2..])?;
        let killed = kill_clients(cx, |client| filters.iter().all(|wanted| wanted(client)));
        cx.out.count(killed);
    }
    Ok(())
}

fn unblock(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let error = match &args[3..] {
        [] => false,
        [reason] => args::choice(reason, b"ERROR", b"TIMEOUT")
            .map_err(|_| "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")?,
        _ => return Err(Error::subcommand_syntax(args)),
    };
    let error = error.then_some("UNBLOCKED client unblocked via CLIENT UNBLOCK");
    let client = cx.server.clients.get(integer(args[2])? as u64);
    let unblocked = client.is_some_and(|client| {
        let is_in_wait = client.activity.lock().awaits_replicas;
        if is_in_wait {
            cx.worker.outbox.post(&client, Mail::EndWait(error));
        }
        is_in_wait || blocking::interrupt(cx, &client, error.map(Error::new).as_ref())
    });
    cx.out.flag(unblocked);
    Ok(())
}

fn pause(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let covers_reads = match &args[3..] {
        [] => true,
        [mode] => {
            args::choice(mode, b"ALL", b"WRITE").map_err(|_| "ERR CLIENT PAUSE mode must be WRITE or ALL")?
        }
        _ => return Err(Error::subcommand_syntax(args)),
    };
    let length_ms = args::timeout_ms(args[2], cx.keyspace.unix_ms())?;
    let scope = if covers_reads { Scope::All } else { Scope::Writes };
    let now_us = cx.keyspace.now().monotonic_us;
    cx.server.gate.close(Reason::ClientPause, scope, now_us, length_ms, cx.worker.permit());
    cx.ok()
}

fn unpause(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.server.open_gate(Reason::ClientPause);
    cx.ok()
}

fn reply(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match &*keyword(args[2]) {
        b"ON" => {
            cx.session.replies = Replies::On;
            cx.out.ok();
        }
        b"OFF" => cx.session.replies = Replies::Off,
        b"SKIP" if cx.session.replies == Replies::Off => {}
        b"SKIP" => cx.session.replies = Replies::SkipNext,
        _ => return Err(Error::SYNTAX),
    }
    Ok(())
}

fn no_touch(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.session.no_touch = args::choice(args[2], b"ON", b"OFF")?;
    cx.keyspace.set_touches(!cx.session.no_touch);
    cx.ok()
}

fn no_evict(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.session.no_evict = args::choice(args[2], b"ON", b"OFF")?;
    cx.ok()
}
