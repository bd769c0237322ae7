//! The state of one's own connection.

use herdless_protocol::{Protocol, parse_integer};

use super::clients::client_name;
use crate::config::users::DEFAULT_USER;
use crate::exec::args::keyword;
use crate::exec::session::{Login, Replies};
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, Outcome, access, args, routing};

const ALWAYS: Flags = flags!(NO_SCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY);
const ENDS: Flags = ALWAYS.union(flags!(UNQUEUED | WHILE_SUBSCRIBED));

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "connection", category: Category::CONNECTION, commands: &[
    Command::new("ping", -1, ping, flags!(FAST | WHILE_SUBSCRIBED), &[])
        .doc("[message]", "Answers PONG, or the message.").tips("request_policy:all_shards response_policy:all_succeeded"),
    Command::new("echo", 2, echo, flags!(LOADING | STALE | FAST), &[]).doc("message", "Answers with the message."),
    Command::new("select", 2, select, flags!(LOADING | STALE | FAST | OWN_LOCKS), &[]).doc("index", "Chooses a database."),
    Command::new("hello", -1, hello, ALWAYS, &[])
        .doc("[protover [AUTH username password] [SETNAME clientname]]", "Chooses the protocol, and describes the server."),
    Command::new("auth", -2, auth, ALWAYS, &[]).doc("[username] password", "Logs in."),
    Command::new("reset", 1, reset, ENDS, &[]).doc("", "Makes the connection as it was when new."),
    Command::new("quit", -1, quit, ENDS, &[]).doc("", "Closes the connection."),
]};

fn ping(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match args {
        [_, _, _, ..] => return Err(Error::wrong_arity("ping")),
        _ if cx.session.is_subscriber() && !cx.out.is_resp3() => {
            cx.out.bulks([b"pong", args.get(1).copied().unwrap_or_default()])
        }
        [_, message] => cx.out.bulk(message),
        _ => cx.out.raw(b"+PONG\r\n"),
    }
    Ok(())
}

fn echo(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.out.bulk(args[1]);
    Ok(())
}

fn select(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args::integer(args[1])? != 0 {
        routing::check_single_database(cx, "SELECT")?;
    }
    cx.select(args::database(args[1], cx.worker.settings.databases)?);
    cx.ok()
}

fn auth(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match args {
        [_, password] => access::log_in(cx, None, password)?,
        [_, user, password] => access::log_in(cx, Some(user), password)?,
        _ => return Err(Error::SYNTAX),
    }
    cx.ok()
}

fn hello(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let protocol = match args.get(1).map(|version| parse_integer(version)) {
        None => cx.out.protocol,
        Some(None) => return Err("ERR Protocol version is not an integer or out of range".into()),
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(_) => return Err("NOPROTO unsupported protocol version".into()),
    };
    let (mut credentials, mut name, mut options) = (None, None, args.get(2..).unwrap_or_default());
    while let [option, rest @ ..] = options {
        match (&*keyword(option), rest) {
            (b"AUTH", [user, password, rest @ ..]) => (credentials, options) = (Some((user, password)), rest),
            (b"SETNAME", [new_name, rest @ ..]) => (name, options) = (Some(client_name(new_name)?), rest),
            _ => return Err(Error::quoting("ERR Syntax error in HELLO option '", option, "'")),
        }
    }
    credentials.map(|(user, password)| access::log_in(cx, Some(user), password)).transpose()?;
    if !cx.is_logged_in() {
        return Err(Error::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH \
             <user> <pass> option can be used to authenticate the client and select the RESP protocol version at \
             the same time",
        ));
    }
    if let Some(name) = name {
        cx.session.client.identity.lock().name = name;
    }
    cx.out.protocol = protocol;
    let zone = &cx.worker.settings.zone;
    cx.out.map(8 + usize::from(!zone.is_empty()));
    ["server", "redis", "version", crate::platform::REDIS_VERSION].iter().for_each(|word| cx.out.bulk(word));
    cx.out.named_ints([("proto", protocol as i64), ("id", cx.session.client.id as i64)]);
    let role = if cx.server.store.is_replica() { "replica" } else { "master" };
    ["mode", routing::mode(cx.server), "role", role, "modules"].iter().for_each(|word| cx.out.bulk(word));
    cx.out.array(0);
    ["herdless_version", crate::platform::VERSION].iter().for_each(|word| cx.out.bulk(word));
    if !zone.is_empty() {
        cx.out.named("availability_zone").bulk(zone);
    }
    Ok(())
}

fn reset(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.clear_session();
    cx.select(0);
    cx.session.client.identity.lock().user = DEFAULT_USER.into();
    cx.session.login = Login { authenticated: cx.worker.settings.security.is_open(), ..Login::default() };
    cx.session.client.identity.lock().name.clear();
    (cx.session.replies, cx.session.no_touch, cx.session.no_evict) = (Replies::On, false, false);
    cx.keyspace.set_touches(true);
    cx.out.protocol = Protocol::Resp2;
    cx.out.status("RESET");
    Ok(())
}

fn quit(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.session.closing = true;
    cx.ok()
}
