//! `ACL`.

use std::sync::Arc;

use herdless_protocol::Output;
use rand::seq::IndexedRandom;

use super::clients::kill_clients;
use super::tables::command_ids;
use crate::config::security::describe_users;
use crate::config::selector::Selector;
use crate::config::user::{User, name_of};
use crate::config::users::{DEFAULT_USER, Users};
use crate::config::{Settings, acl_file};
use crate::exec::args::integer;
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, Outcome, access};
use crate::services::denials::{Entry, NAMES, Reason};
use crate::shared::subscribers::Topic;

const OWN: Flags = flags!(NO_SCRIPT | LOADING | STALE);
const SHOWS: Flags = OWN.union(Flags::ADMIN);
const CHANGES: Flags = SHOWS.union(Flags::WHOLE_KEYSPACE);
const EVERYWHERE: &str = "request_policy:all_nodes response_policy:all_succeeded";

const NO_FILE: Error = Error::new(
    "ERR This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL SETUSER \
     command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in order to store \
     users in the Redis configuration.",
);

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", category: Category::empty(), commands: &[
    Command::container("acl", "Manages users.", &[
        Command::new("acl|setuser", -3, setuser, CHANGES, &[]).doc("username [rule ...]", "Creates or changes a user.").tips(EVERYWHERE),
        Command::new("acl|deluser", -3, deluser, CHANGES, &[])
            .doc("username [username ...]", "Deletes users, and closes their connections.").tips(EVERYWHERE),
        Command::new("acl|getuser", 3, getuser, SHOWS, &[]).doc("username", "Describes a user."),
        Command::new("acl|list", 2, list, SHOWS, &[]).doc("", "Gives each user as a line of the configuration file."),
        Command::new("acl|users", 2, users, SHOWS, &[]).doc("", "Lists the users' names."),
        Command::new("acl|whoami", 2, whoami, OWN, &[]).doc("", "Gives this connection's user."),
        Command::new("acl|cat", -2, cat, OWN, &[]).doc("[category]", "Lists the categories, or the commands in one."),
        Command::new("acl|log", -2, log, SHOWS, &[]).doc("[count | RESET]", "Lists what was denied lately, or forgets it."),
        Command::new("acl|dryrun", -4, dryrun, SHOWS, &[]).doc("username command [arg ...]", "Says whether a user may run a command, without running it."),
        Command::new("acl|genpass", -2, genpass, OWN, &[]).doc("[bits]", "Makes up a password, of 256 random bits unless told otherwise."),
        Command::new("acl|load", 2, load, CHANGES, &[]).doc("", "Replaces the users with those of aclfile."),
        Command::new("acl|save", 2, save, CHANGES, &[]).doc("", "Writes the users to aclfile.").tips(EVERYWHERE),
        Command::help("acl|help"),
    ]),
]};

fn setuser(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let name = name_of(args[2]).map_err(|reason| format!("ERR {reason}"))?;
    let mut settings = Settings::clone(&cx.worker.settings);
    let (old, all_channels) = (settings.security.users.0.get(name), settings.security.all_channels);
    let mut user = old.map_or_else(|| User::new(name, all_channels), |old| User::clone(old));
    user.apply(command_ids, all_channels, &args[3..]).map_err(|reason| format!("ERR {reason}"))?;
    disconnect_overreaching(cx, &user);
    Users::change(&mut settings, |users| users.insert(name.into(), Arc::new(user)));
    cx.replace_settings(settings);
    cx.ok()
}

/// Closes a user's connections that listen to a channel which it may no longer use.
fn disconnect_overreaching(cx: &mut Context<'_>, user: &User) {
    let is_denied = |topic, channel: &[u8]| {
        !user.permissions().any(|selector| selector.may_use_channel(channel, topic == Topic::Pattern))
    };
    let listeners = cx.server.subscribers.listeners(is_denied);
    kill_clients(cx, |client| listeners.contains(&client.id) && client.identity.lock().user == user.name);
}

fn load(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let mut settings = Settings::clone(&cx.worker.settings);
    settings.security.acl_file.as_ref().ok_or(NO_FILE)?;
    acl_file::load(&mut settings, command_ids)
        .map_err(|reason| format!("ERR {reason}; no user has changed"))?;
    let Users(users) = &settings.security.users;
    kill_clients(cx, |client| !users.contains_key(&client.identity.lock().user));
    users.values().for_each(|user| disconnect_overreaching(cx, user));
    cx.replace_settings(settings);
    note_file_in_step(cx)
}

/// The file has the running users, so a take-over is to take only later changes to it for news.
fn note_file_in_step(cx: &mut Context<'_>) -> Outcome {
    cx.server.settings_as_read.lock().insert("user".into(), describe_users(&cx.worker.settings));
    cx.ok()
}

fn save(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let settings = &cx.worker.settings;
    acl_file::save(settings, settings.security.acl_file.as_ref().ok_or(NO_FILE)?)
        .map_err(|reason| format!("ERR {reason}"))?;
    note_file_in_step(cx)
}

fn deluser(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let names = &args[2..];
    if names.contains(&DEFAULT_USER.as_bytes()) {
        return Err("ERR The 'default' user cannot be removed".into());
    }
    let mut settings = Settings::clone(&cx.worker.settings);
    Users::change(&mut settings, |users| users.retain(|name, _| !names.contains(&name.as_bytes())));
    cx.out.count(cx.worker.settings.security.users.0.len() - settings.security.users.0.len());
    kill_clients(cx, |client| names.contains(&client.identity.lock().user.as_bytes()));
    cx.replace_settings(settings);
    Ok(())
}

fn getuser(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let Some(user) = cx.worker.settings.security.users.get(args[2]) else {
        cx.out.nil();
        return Ok(());
    };
    cx.out.map(6);
    cx.out.named("flags").set(user.flags().len());
    user.flags().iter().for_each(|flag| cx.out.bulk(flag));
    cx.out.named("passwords").bulks(user.password_hashes());
    let describe = |out: &mut Output, selector: &Selector| {
        out.named("commands").bulk(selector.command_rules());
        out.named("keys").bulk(selector.key_rules());
        out.named("channels").bulk(selector.channel_rules());
    };
    describe(cx.out, &user.root);
    cx.out.named("selectors").array_of(user.selectors.iter(), |out, selector| {
        out.map(3);
        describe(out, selector);
    });
    Ok(())
}

fn dryrun(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (user, request) = (cx.worker.settings.security.users.get(args[2]), &args[3..]);
    let user = user.ok_or_else(|| Error::quoting("ERR User '", args[2], "' not found"))?;
    let spec = cx.server.commands.named_by(request);
    let spec = spec.ok_or_else(|| Error::quoting("ERR Command '", args[3], "' not found"))?;
    if !spec.takes(request.len()) {
        return Err(Error::wrong_arity(spec.name));
    }
    let denial = access::check(user, spec, request).err().filter(|_| !spec.flags.contains(Flags::NO_AUTH));
    let Some((reason, object)) = denial else { return cx.ok() };
    let verb = if reason == Reason::Command { "run" } else { "access" };
    let lead = format!("User {} has no permissions to {verb} the '", user.name);
    cx.out.bulk([lead.as_bytes(), object, b"' ", NAMES[reason as usize][0].as_bytes()].concat());
    Ok(())
}

fn genpass(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    const BAD_BITS: &str = "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096";
    let bits = match &args[2..] {
        [] => 256,
        [bits] => Some(integer(bits)?).filter(|bits| (1..=4096).contains(bits)).ok_or(BAD_BITS)?,
        _ => return Err(Error::subcommand_syntax(args)),
    };
    // Unlike the keyspace's generator, this one is cryptographic.
    let mut rng = rand::rng();
    let digits = (0..(bits + 3) / 4).filter_map(|_| b"0123456789abcdef".choose(&mut rng).copied());
    cx.out.bulk(digits.collect::<Vec<u8>>());
    Ok(())
}

fn list(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.bulks(cx.worker.settings.security.users.0.values().map(|user| user.describe()));
    Ok(())
}

fn users(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.bulks(cx.worker.settings.security.users.0.keys());
    Ok(())
}

fn whoami(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.bulk(&cx.session.client.identity.lock().user);
    Ok(())
}

fn cat(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match &args[2..] {
        [] => cx.out.bulks(Category::all().names()),
        [name] => {
            let category =
                Category::named(name).ok_or_else(|| Error::quoting("ERR Unknown category '", name, "'"))?;
            let members = cx.server.commands.all().filter(|spec| spec.categories.contains(category));
            cx.out.array_of(members, |out, spec| out.bulk(spec.name));
        }
        _ => return Err(Error::subcommand_syntax(args)),
    }
    Ok(())
}

fn log(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let entries = &mut cx.server.denials.0.lock().entries;
    let count = match &args[2..] {
        [] => 10,
        [word] if word.eq_ignore_ascii_case(b"RESET") => {
            entries.clear();
            return cx.ok();
        }
        [count] => integer(count)?.max(0) as usize,
        _ => return Err(Error::subcommand_syntax(args)),
    };
    cx.out.array(entries.len().min(count));
    for Entry { denied, id, count, first_ms, last_ms, client } in entries.iter().take(count) {
        cx.out.map(10);
        cx.out.named("count").int(*count);
        cx.out.named("reason").bulk(NAMES[denied.reason as usize][0]);
        cx.out.named("context").bulk(denied.context);
        cx.out.named("object").bulk(&denied.object);
        cx.out.named("username").bulk(&denied.user);
        cx.out.named("age-seconds").double((cx.keyspace.unix_ms() - last_ms) as f64 / 1000.0);
        cx.out.named("client-info").bulk(client.trim_end());
        cx.out.named("entry-id").int(*id);
        cx.out.named("timestamp-created").int(*first_ms);
        cx.out.named("timestamp-last-updated").int(*last_ms);
    }
    Ok(())
}
