//! The command table, which drives dispatch, `COMMAND`, access control, routing and the reference.

#[macro_use]
mod command;
#[macro_use]
mod keys;
mod reference;
pub mod syntax;

use std::collections::HashMap;
use std::ops::Deref;

pub use self::command::{Args, Category, Command, Effect, Family, Flags};
pub use self::keys::{KeyFlags, KeySpec, Span};
pub use self::reference::command_reference;
use super::{Error, Outcome};
use crate::shared::request::CommandId;

/// Longer than any command's own name.
const SHORT_NAME_BYTES: usize = 32;
/// The longest that `rename-command` may give.
const MAX_NAME_BYTES: usize = 256;
/// Commands of Redis and Valkey that herdless lacks, which their files may still name.
const ABSENT: &str = include_str!("absent.txt");
/// Likewise for the types that Redis 8 has besides, most of them as modules.
const ABSENT_CATEGORIES: &str = "array bloom cms cuckoo json search tdigest timeseries topk";
const MODULE_PREFIXES: &str = "bf. cf. cms. ft. json. tdigest. topk. ts.";
const UNKNOWN_ARGUMENT_BYTES: usize = 128;
const REDACTED: &[u8] = b"(redacted)";

/// A command with what the table works out about it.
pub struct Spec {
    command: Command,
    /// Dense, from 0.
    pub id: CommandId,
    pub group: &'static str,
    pub categories: Category,
    pub children: Vec<Spec>,
    /// The argument that is the command's key, if there is exactly one.
    pub only_key: Option<usize>,
    /// Whether it may have several keys, which must then be locked together before it runs.
    pub locks_up_front: bool,
}

impl Deref for Spec {
    type Target = Command;

    #[inline]
    fn deref(&self) -> &Command {
        &self.command
    }
}

impl Spec {
    fn new(command: &Command, family: &Family, ids: &mut std::ops::RangeFrom<usize>) -> Spec {
        let only_key = match command.keys {
            [KeySpec { first, span: Span::Range { last: 0, .. }, flags }]
                if !flags.contains(KeyFlags::NOT_KEY) =>
            {
                Some(*first)
            }
            _ => None,
        };
        let has_keys = command.keys.iter().any(|spec| !spec.flags.contains(KeyFlags::NOT_KEY));
        Spec {
            command: *command,
            id: ids.next().expect("an endless range"),
            group: family.group,
            categories: command.all_categories(family),
            children: command.subcommands.iter().map(|child| Spec::new(child, family, ids)).collect(),
            only_key,
            locks_up_front: has_keys
                && only_key.is_none()
                && !command.flags.intersects(Flags::WHOLE_KEYSPACE | Flags::OWN_LOCKS),
        }
    }

    /// The name without that of its container.
    pub fn short_name(&self) -> &'static str {
        self.name.split_once('|').map_or(self.name, |(_, name)| name)
    }

    /// The subcommand that `args` names.
    #[inline]
    pub fn subcommand(&'static self, args: Args<'_>) -> Option<&'static Spec> {
        self.children.iter().find(|child| {
            args.get(1).is_some_and(|name| name.eq_ignore_ascii_case(child.short_name().as_bytes()))
        })
    }

    /// Checks that a request names a command and has the right number of arguments.
    #[inline]
    pub fn check(spec: Option<&'static Spec>, args: Args<'_>) -> Outcome<&'static Spec> {
        match spec {
            Some(spec) if !spec.children.is_empty() && args.len() > 1 => {
                let hint = format!("'. Try {} HELP.", spec.name.to_uppercase());
                Err(Error::quoting("ERR unknown subcommand '", args[1], &hint))
            }
            Some(spec) if spec.takes(args.len()) => Ok(spec),
            Some(spec) => Err(Error::wrong_arity(spec.name)),
            None => Err(unknown_command(args)),
        }
    }

    /// `args` with every password replaced, for logs that others can read.
    pub fn redacted<'a>(&self, args: Args<'a>) -> Vec<&'a [u8]> {
        let follows = |index: usize, distance: usize, word: &[u8]| {
            index > distance && args[index - distance].eq_ignore_ascii_case(word)
        };
        let is_secret = |index: usize| match self.name {
            "auth" => index > 0,
            "hello" => follows(index, 1, b"auth") || follows(index, 2, b"auth"),
            // By name, so that a setting which is misspelt or is only Redis's is covered too.
            "config|set" => index > 2 && index % 2 == 1 && names_a_secret(args[index - 1]),
            "acl|setuser" | "acl|getuser" | "acl|deluser" => index > 1,
            _ => false,
        };
        args.iter().enumerate().map(|(index, arg)| if is_secret(index) { REDACTED } else { arg }).collect()
    }
}

fn names_a_secret(setting: &[u8]) -> bool {
    setting.windows(4).any(|part| part.eq_ignore_ascii_case(b"pass") || part.eq_ignore_ascii_case(b"auth"))
}

#[cold]
fn unknown_command(args: Args<'_>) -> Error {
    // Redis formats these as C strings.
    let clip = |arg: &[u8], room: usize| {
        arg.iter().copied().take_while(|byte| *byte != 0).take(room).collect::<Vec<u8>>()
    };
    let mut shown = Vec::new();
    for arg in &args[1..] {
        let Some(room) = UNKNOWN_ARGUMENT_BYTES.checked_sub(shown.len()).filter(|room| *room > 0) else {
            break;
        };
        shown.extend([&b"'"[..], &clip(arg, room), b"' "].concat());
    }
    let lead: &[u8] = if shown.is_empty() { b"'" } else { b"', with args beginning with: " };
    [b"ERR unknown command '", &*clip(args[0], UNKNOWN_ARGUMENT_BYTES), lead, &shown].concat().into()
}

#[derive(Clone)]
pub struct Table {
    commands: &'static [Spec],
    by_id: Vec<&'static Spec>,
    by_name: HashMap<Box<[u8]>, &'static Spec, foldhash::fast::FixedState>,
}

impl Table {
    /// Made once for the process, so its commands are never freed.
    pub fn new(families: &[&[Family]]) -> Table {
        let mut ids = 0..;
        let mut commands = Vec::new();
        for family in families.iter().copied().flatten() {
            commands.extend(family.commands.iter().map(|command| Spec::new(command, family, &mut ids)));
        }
        let commands: &'static [Spec] = commands.leak();
        let mut by_id: Vec<_> =
            commands.iter().flat_map(|spec| [spec].into_iter().chain(&spec.children)).collect();
        by_id.sort_by_key(|spec| spec.id);
        Table {
            commands,
            by_id,
            by_name: commands.iter().map(|spec| (spec.name.as_bytes().into(), spec)).collect(),
        }
    }

    pub fn get(&self, id: CommandId) -> &'static Spec {
        self.by_id[id]
    }

    /// A top-level command, in any letter case.
    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<&'static Spec> {
        let mut buffer = [0; SHORT_NAME_BYTES];
        let Some(lower) = buffer.get_mut(..name.len()) else { return self.find_long(name) };
        lower.iter_mut().zip(name).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
        self.by_name.get(&*lower).copied()
    }

    #[cold]
    fn find_long(&self, name: &[u8]) -> Option<&'static Spec> {
        (name.len() <= MAX_NAME_BYTES).then(|| self.by_name.get(&*name.to_ascii_lowercase()).copied())?
    }

    /// The ids of the commands that a name or an `@category` stands for in an ACL rule.
    pub fn ids_named(&self, name: &[u8]) -> Option<Vec<CommandId>> {
        let Some(category) = name.strip_prefix(b"@") else {
            let with_children =
                |spec: &Spec| spec.children.iter().chain([spec]).map(|spec| spec.id).collect();
            return self
                .find_original(name)
                .map(with_children)
                .or_else(|| Table::is_absent(name).then(Vec::new));
        };
        let Some(category) = Category::named(category) else {
            return ABSENT_CATEGORIES.split(' ').any(|absent| absent.as_bytes() == category).then(Vec::new);
        };
        Some(self.all().filter(|spec| spec.categories.contains(category)).map(|spec| spec.id).collect())
    }

    /// Whether `name`, in lower case, is a command or subcommand of Redis or Valkey that herdless lacks.
    fn is_absent(name: &[u8]) -> bool {
        let is_of_module =
            |prefix: &str| name.starts_with(prefix.as_bytes()) && name.iter().all(u8::is_ascii_graphic);
        ABSENT.split_whitespace().any(|absent| absent.as_bytes() == name)
            || MODULE_PREFIXES.split(' ').any(is_of_module)
    }

    /// This table after each old name, in lower case, has been replaced with a new one, or with none if that is empty.
    pub fn renamed(&self, renames: &[[String; 2]]) -> Result<Table, String> {
        let mut table = self.clone();
        for [old, new] in renames {
            let spec = table.by_name.remove(old.as_bytes());
            if spec.is_none() && !Table::is_absent(old.as_bytes()) {
                return Err("No such command in rename-command".into());
            }
            if new.len() > MAX_NAME_BYTES {
                return Err(format!("a command's name may have {MAX_NAME_BYTES} bytes"));
            }
            let Some(spec) = spec.filter(|_| !new.is_empty()) else { continue };
            if table.by_name.insert(new.as_bytes().into(), spec).is_some() {
                return Err("Target command name already exists".into());
            }
        }
        Ok(table)
    }

    /// A command or subcommand by its own name, such as `config|get`, whatever it has been renamed to.
    pub fn find_original(&self, name: &[u8]) -> Option<&'static Spec> {
        self.all().find(|spec| spec.name.as_bytes().eq_ignore_ascii_case(name))
    }

    /// A command or, as `config|get`, a subcommand.
    pub fn find_full(&self, name: &[u8]) -> Option<&'static Spec> {
        let parts: Vec<&[u8]> = name.splitn(2, |byte| *byte == b'|').collect();
        let command = self.find(parts[0])?;
        if parts.len() == 1 { Some(command) } else { command.subcommand(&parts) }
    }

    /// The command or subcommand that a request names, whatever its arity.
    pub fn named_by(&self, args: Args<'_>) -> Option<&'static Spec> {
        let spec = self.find(args[0])?;
        if spec.children.is_empty() || args.len() == 1 { Some(spec) } else { spec.subcommand(args) }
    }

    /// The command or subcommand that a request names, if the request has its arity.
    pub fn resolve(&self, args: Args<'_>) -> Outcome<&'static Spec> {
        Spec::check(self.find(args[0]).map(|spec| spec.subcommand(args).unwrap_or(spec)), args)
    }

    /// Without those that `rename-command` has taken away.
    pub fn top_level(&self) -> Vec<&'static Spec> {
        let mut callable: Vec<_> = self.by_name.values().copied().collect();
        callable.sort_by_key(|spec| spec.id);
        callable
    }

    /// Commands and subcommands, in the order of their ids.
    pub fn all(&self) -> impl Iterator<Item = &'static Spec> + use<> {
        self.commands.iter().flat_map(|spec| [spec].into_iter().chain(&spec.children))
    }
}
