//! `CONFIG`.

use herdless_store::Glob;

use crate::config::Settings;
use crate::engine::{Args, Category, Command, Context, Error, Family, Flags, Outcome};

const FLAGS: Flags = flags!(ADMIN | NO_SCRIPT | LOADING | STALE);
const EVERYWHERE: &str = "request_policy:all_nodes response_policy:all_succeeded";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", category: Category::empty(), commands: &[
    Command::container("config", "Shows and changes settings.", &[
        Command::new("config|get", -3, get, FLAGS, &[]).doc("pattern [pattern ...]", "Gives the settings that match."),
        Command::new("config|set", -4, set, FLAGS.union(Flags::WHOLE_KEYSPACE), &[])
            .doc("name value [name value ...]", "Changes settings: all of them, or none.").tips(EVERYWHERE),
        Command::new("config|resetstat", 2, resetstat, FLAGS, &[]).doc("", "Sets the statistics to zero.").tips(EVERYWHERE),
        Command::help("config|help"),
    ]),
]};

fn get(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let patterns = args[2..]
        .iter()
        .map(|pattern| Glob::new(&pattern.to_ascii_lowercase()))
        .collect::<Result<Vec<_>, _>>()?;
    let all = cx.server.settings_table.all();
    let found: Vec<_> = all
        .filter(|setting| patterns.iter().any(|pattern| pattern.matches(setting.name.as_bytes())))
        .collect();
    cx.out.map(found.len());
    for setting in found {
        cx.out.bulk(setting.name);
        cx.out.bulk((setting.get)(&cx.worker.settings));
    }
    Ok(())
}

fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::SYNTAX) };
    let failure = |name: &[u8], reason: &str| {
        Error::quoting(
            "ERR CONFIG SET failed (possibly related to argument '",
            name,
            &format!("') - {reason}"),
        )
    };
    let (mut new, mut changed) = (Settings::clone(&cx.worker.settings), Vec::new());
    for [name, value] in pairs {
        let setting = str::from_utf8(name).ok().and_then(|name| cx.server.settings_table.find(name));
        let setting = setting.ok_or_else(|| {
            Error::quoting("ERR Unknown option or number of arguments for CONFIG SET - '", name, "'")
        })?;
        let applied = match String::from_utf8(value.to_vec()) {
            _ if !setting.live => Err("can't set immutable config".into()),
            _ if changed.contains(&setting.name) => Err("duplicate parameter".into()),
            Ok(value) => setting.apply(&mut new, &[value]),
            Err(_) => Err("argument is not UTF-8".into()),
        };
        applied.map_err(|reason| failure(name, &reason))?;
        changed.push(setting.name);
    }
    if let Some(ceiling) = cx.server.client_ceiling.get().filter(|ceiling| new.max_clients > **ceiling) {
        let reason = "The operating system is not able to handle the specified number of clients, try with";
        return Err(failure(b"maxclients", &format!("{reason} {ceiling}")));
    }
    new.check().map_err(|reason| failure(args[2], &reason))?;
    cx.replace_settings(new);
    cx.out.ok();
    Ok(())
}

fn resetstat(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.server.reset_stats();
    cx.out.ok();
    Ok(())
}
