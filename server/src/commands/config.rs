//! `CONFIG`.

use herdless_store::Glob;

use super::tables::SETTINGS;
use crate::config;
use crate::config::Settings;
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, Outcome};

const FLAGS: Flags = flags!(ADMIN | NO_SCRIPT | LOADING | STALE);
const EVERYWHERE: &str = "request_policy:all_nodes response_policy:all_succeeded";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", category: Category::empty(), commands: &[
    Command::container("config", "Shows and changes settings.", &[
        Command::new("config|get", -3, get, FLAGS, &[]).doc("pattern [pattern ...]", "Gives the settings that match."),
        Command::new("config|set", -4, set, FLAGS.union(Flags::WHOLE_KEYSPACE), &[])
            .doc("name value [name value ...]", "Changes settings: all of them, or none.").tips(EVERYWHERE),
        Command::new("config|resetstat", 2, resetstat, FLAGS, &[]).doc("", "Sets the statistics to zero.").tips(EVERYWHERE),
        Command::new("config|rewrite", 2, rewrite, FLAGS.union(Flags::WHOLE_KEYSPACE), &[])
            .doc("", "Makes the configuration file give the running settings.").tips(EVERYWHERE),
        Command::help("config|help"),
    ]),
]};

fn get(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let globs = args[2..].iter().map(|pattern| Glob::new(&pattern.to_ascii_lowercase()));
    let patterns = globs.collect::<Result<Vec<_>, _>>()?;
    let (settings, is_wanted) =
        (&cx.worker.settings, |name: &str| patterns.iter().any(|glob| glob.matches(name.as_bytes())));
    let own = SETTINGS.all().flat_map(|setting| setting.names().map(move |name| (name, setting)));
    let ignored = settings.ignored_values.iter().filter(|(name, _)| is_wanted(name));
    let found: Vec<(&str, String)> = own
        .filter(|(name, _)| is_wanted(name))
        .map(|(name, setting)| (name, (setting.get)(settings)))
        .chain(ignored.map(|(name, value)| (&**name, value.clone())))
        .collect();
    cx.out.map(found.len());
    for (name, value) in found {
        cx.out.named(name).bulk(value);
    }
    Ok(())
}

fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::SYNTAX) };
    let failure = |name: &[u8], reason: &str| {
        let lead = "ERR CONFIG SET failed (possibly related to argument '";
        Error::quoting(lead, name, &format!("') - {reason}"))
    };
    let (mut new, mut changed) = (Settings::clone(&cx.worker.settings), Vec::new());
    for [name, value] in pairs {
        let lower = String::from_utf8_lossy(name).to_ascii_lowercase();
        let setting = SETTINGS.find(&lower);
        if setting.is_none() && !config::is_foreign(&lower) {
            let lead = "ERR Unknown option or number of arguments for CONFIG SET - '";
            return Err(Error::quoting(lead, name, "'"));
        }
        let applied = match (setting, String::from_utf8(value.to_vec())) {
            (Some(setting), _) if !setting.live => Err("can't set immutable config".into()),
            _ if changed.contains(&lower) => Err("duplicate parameter".into()),
            (Some(setting), Ok(value)) => setting.apply(&mut new, &[value]),
            (None, Ok(value)) => new.pass_over(&lower, &[value]),
            (_, Err(_)) => Err("argument is not UTF-8".into()),
        };
        applied.map_err(|reason| failure(name, &reason))?;
        changed.push(lower);
    }
    let ceiling = cx.server.client_ceiling;
    if new.max_clients > ceiling {
        let reason = "The operating system is not able to handle the specified number of clients, try with";
        return Err(failure(b"maxclients", &format!("{reason} {ceiling}")));
    }
    new.check().map_err(|reason| failure(args[2], &reason))?;
    for directive in new.ignored.difference(&cx.worker.settings.ignored) {
        tracing::warn!(directive, "ignoring a directive that does not apply to herdless");
    }
    cx.replace_settings(new);
    cx.ok()
}

fn rewrite(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let settings = &cx.worker.settings;
    let path = settings.file.as_ref().ok_or("ERR The server is running without a config file")?;
    let rewritten =
        config::rewrite(SETTINGS, settings, path).and_then(|()| config::read_again(SETTINGS, settings, path));
    let rewritten = rewritten.map_err(|reason| {
        // Sentinel, which sends this at a failover, does not look at the reply.
        tracing::error!(
            ?path,
            reason,
            "cannot rewrite the configuration file, so a restart will not keep these settings"
        );
        format!("ERR Rewriting config file: {reason}")
    })?;
    let mut lines = config::live_lines(SETTINGS, &rewritten);
    lines.retain(|name, _| name != "user" || settings.security.acl_file.is_none());
    cx.server.settings_as_read.lock().extend(lines);
    tracing::info!(?path, "rewrote the configuration file");
    cx.ok()
}

fn resetstat(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.server.reset_stats();
    cx.ok()
}
