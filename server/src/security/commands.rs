//! `ACL`.

use std::sync::Arc;

use super::user::{User, name_of};
use super::users::Users;
use crate::clients::client::DEFAULT_USER;
use crate::config::Settings;
use crate::engine::{Args, Category, Command, Context, Error, Family, Flags, Outcome};
use crate::features::killing;
use crate::features::pubsub::Subscribers;
use crate::features::pubsub::Topic;

const OWN: Flags = flags!(NO_SCRIPT | LOADING | STALE);
const SHOWS: Flags = OWN.union(Flags::ADMIN);
const CHANGES: Flags = SHOWS.union(Flags::WHOLE_KEYSPACE);
const EVERYWHERE: &str = "request_policy:all_nodes response_policy:all_succeeded";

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
        Command::help("acl|help"),
    ]),
]};

fn setuser(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let name = name_of(args[2]).map_err(|reason| format!("ERR {reason}"))?;
    let mut settings = Settings::clone(&cx.worker.settings);
    let mut user = Users::of(&settings).0.get(name).map_or_else(|| User::new(name), |old| User::clone(old));
    user.apply(cx.server.commands, &args[3..]).map_err(|reason| format!("ERR {reason}"))?;
    let overreaching = cx
        .server
        .part::<Subscribers>()
        .listeners(|topic, channel| !user.may_use_channel(channel, topic == Topic::Pattern));
    killing::kill_clients(cx, |client| {
        overreaching.contains(&client.id) && client.identity.lock().user == name
    });
    Users::change(&mut settings, |users| users.insert(name.into(), Arc::new(user)));
    cx.replace_settings(settings);
    cx.out.ok();
    Ok(())
}

fn deluser(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let names = &args[2..];
    if names.contains(&DEFAULT_USER.as_bytes()) {
        return Err("ERR The 'default' user cannot be removed".into());
    }
    let mut settings = Settings::clone(&cx.worker.settings);
    Users::change(&mut settings, |users| users.retain(|name, _| !names.contains(&name.as_bytes())));
    cx.out.count(Users::of(&cx.worker.settings).0.len() - Users::of(&settings).0.len());
    killing::kill_clients(cx, |client| names.contains(&client.identity.lock().user.as_bytes()));
    cx.replace_settings(settings);
    Ok(())
}

fn getuser(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let Some(user) = Users::of(&cx.worker.settings).get(args[2]) else {
        cx.out.nil();
        return Ok(());
    };
    cx.out.map(6);
    cx.out.bulk("flags");
    cx.out.set(user.flags().len());
    user.flags().iter().for_each(|flag| cx.out.bulk(flag));
    cx.out.bulk("passwords");
    cx.out.bulks(user.password_hashes());
    for (name, rules) in [
        ("commands", user.command_rules().into()),
        ("keys", user.key_rules()),
        ("channels", user.channel_rules()),
    ] {
        cx.out.bulk(name);
        cx.out.bulk(rules);
    }
    cx.out.bulk("selectors");
    cx.out.array(0);
    Ok(())
}

fn list(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.bulks(Users::of(&cx.worker.settings).0.values().map(|user| user.describe()));
    Ok(())
}

fn users(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.bulks(Users::of(&cx.worker.settings).0.keys());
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
            cx.out.bulks(
                cx.server
                    .commands
                    .all()
                    .filter(|spec| spec.categories.contains(category))
                    .map(|spec| spec.name)
                    .collect::<Vec<_>>(),
            );
        }
        _ => return Err(Error::subcommand_syntax(args)),
    }
    Ok(())
}
