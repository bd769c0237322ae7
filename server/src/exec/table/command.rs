//! One line of the command table.

use herdless_store::KeyHash;

use super::keys::{KeyFlags, KeySpec};
use crate::exec::{Context, Error, Outcome};

/// A request: the command's name, then its arguments.
pub type Args<'a> = &'a [&'a [u8]];

pub type Handler = fn(&mut Context<'_>, Args<'_>) -> Outcome;
/// Answers a request whose only argument is this key, if that changes nothing. Otherwise it gives false, and has done nothing.
pub type Shortcut = fn(&mut Context<'_>, &[u8], KeyHash) -> bool;

bitflags::bitflags! {
    /// Redis's command flags, in the order that `COMMAND` lists them, and then herdless's own.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        const DENY_OOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NO_SCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const FAST = 1 << 11;
        const NO_AUTH = 1 << 12;
        const NO_MANDATORY_KEYS = 1 << 13;
        const NO_MULTI = 1 << 14;
        /// Follows from the key specs.
        const MOVABLE_KEYS = 1 << 15;
        const ALLOW_BUSY = 1 << 16;

        /// No write by itself, but it may send a message or change a key.
        const MAY_REPLICATE = 1 << 17;
        /// May wait for another's load, if no command follows it.
        const AWAITS_LOAD = 1 << 18;
        /// May wait for the other nodes of a cluster.
        const AWAITS_NODES = 1 << 19;
        /// Runs with all other threads kept out.
        const WHOLE_KEYSPACE = 1 << 20;
        /// Locks shards itself, or changes the database. A transaction with it takes the whole keyspace.
        const OWN_LOCKS = 1 << 21;
        /// Runs at once inside `MULTI`.
        const UNQUEUED = 1 << 22;
        /// Allowed on a RESP2 connection that has subscriptions.
        const WHILE_SUBSCRIBED = 1 << 23;
        /// Takes constant time, although Redis does not call it fast.
        const QUICK = 1 << 24;
        /// Not silenced by `CLIENT REPLY`.
        const ALWAYS_REPLIES = 1 << 25;
        /// Losing what it writes costs only a load, so it waits for no replica.
        const LEASE_TRAFFIC = 1 << 26;
        /// Allowed during a full sync, which Redis has not begun to load at that point.
        const WHILE_SYNCING = 1 << 27;
        /// Under `parallel-scripts`, its handler decides whether to take the whole keyspace.
        const RUNS_SCRIPT = 1 << 28;
        /// May change keys that it does not name, so its user must be allowed to write all.
        const WRITES_ANY_KEY = 1 << 29;
        /// An argument with `*` in it may lead to any key, so such a request runs with all other threads kept out.
        const FOLLOWS_PATTERNS = 1 << 30;
        /// `EXEC`, which is admitted as all of its transaction's commands would be.
        const RUNS_QUEUE = 1 << 31;
    }
}

/// How far a command writes, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    /// A replica may run it, but a pause of writes holds it: a message, `PFCOUNT`, a script.
    Possible,
    /// Only a primary may run it, but its loss would cost no more than a load.
    Lease,
    Write,
}

impl Flags {
    #[inline]
    pub fn effect(self) -> Effect {
        match self.contains(Flags::WRITE) {
            true if self.contains(Flags::LEASE_TRAFFIC) => Effect::Lease,
            true => Effect::Write,
            false if self.contains(Flags::MAY_REPLICATE) => Effect::Possible,
            false => Effect::None,
        }
    }

    const NAMES: [&str; 17] = [
        "write",
        "readonly",
        "denyoom",
        "admin",
        "pubsub",
        "noscript",
        "blocking",
        "loading",
        "stale",
        "skip_monitor",
        "skip_slowlog",
        "fast",
        "no_auth",
        "no_mandatory_keys",
        "no_multi",
        "movablekeys",
        "allow_busy",
    ];

    /// Redis's names for those of these flags that it has.
    pub fn names(self) -> Vec<&'static str> {
        (0..).zip(Self::NAMES).filter(|(bit, _)| self.bits() >> bit & 1 == 1).map(|(_, name)| name).collect()
    }
}

/// `flags!(WRITE | FAST)`, in a constant.
macro_rules! flags {
    ($($flag:ident)|*) => { $crate::exec::Flags::empty()$(.union($crate::exec::Flags::$flag))* };
}

bitflags::bitflags! {
    /// Access-control categories, in the order that `COMMAND` lists them. Their names are Redis's.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Category: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const BITMAP = 1 << 8;
        const HYPERLOGLOG = 1 << 9;
        const GEO = 1 << 10;
        const STREAM = 1 << 11;
        const PUBSUB = 1 << 12;
        const ADMIN = 1 << 13;
        const FAST = 1 << 14;
        const SLOW = 1 << 15;
        const BLOCKING = 1 << 16;
        const DANGEROUS = 1 << 17;
        const CONNECTION = 1 << 18;
        const TRANSACTION = 1 << 19;
        const SCRIPTING = 1 << 20;
        const STAMPEDE = 1 << 21;
    }
}

impl Category {
    pub fn named(name: &[u8]) -> Option<Category> {
        Category::all()
            .iter_names()
            .find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name))
            .map(|(_, category)| category)
    }

    pub fn names(self) -> Vec<String> {
        self.iter_names().map(|(name, _)| name.to_lowercase()).collect()
    }
}

/// The commands of one file.
pub struct Family {
    /// As in `COMMAND DOCS`, such as `string` or `sorted-set`.
    pub group: &'static str,
    /// The category of all its commands, beside those that follow from their flags.
    pub category: Category,
    pub commands: &'static [Command],
}

#[derive(Clone, Copy)]
pub struct Command {
    /// In lower case; `config|get` for a subcommand.
    pub name: &'static str,
    /// The number of words in a request, or minus the least number.
    pub arity: i32,
    pub handler: Handler,
    pub shortcut: Option<Shortcut>,
    pub flags: Flags,
    pub keys: &'static [KeySpec],
    /// The arguments, in the notation that [`syntax`](super::syntax) reads.
    pub syntax: &'static str,
    pub summary: &'static str,
    /// Redis's hints for cluster clients, separated by spaces.
    pub tips: &'static str,
    pub extra_categories: Category,
    pub subcommands: &'static [Command],
}

impl Command {
    pub const fn new(
        name: &'static str,
        arity: i32,
        handler: Handler,
        flags: Flags,
        keys: &'static [KeySpec],
    ) -> Command {
        let extra_categories = Category::empty();
        Command {
            name,
            arity,
            handler,
            shortcut: None,
            flags,
            keys,
            syntax: "",
            summary: "",
            tips: "",
            extra_categories,
            subcommands: &[],
        }
    }

    /// A command that is nothing without a subcommand.
    pub const fn container(
        name: &'static str,
        summary: &'static str,
        subcommands: &'static [Command],
    ) -> Command {
        Command {
            summary,
            subcommands,
            ..Command::new(name, -2, |_, _| Err(Error::SYNTAX), Flags::empty(), &[])
        }
    }

    /// The `HELP` subcommand of a container, such as `client|help`.
    pub const fn help(name: &'static str) -> Command {
        Command::new(name, 2, super::reference::help, flags!(LOADING | STALE), &[])
            .doc("", "Lists the subcommands.")
    }

    pub const fn doc(self, syntax: &'static str, summary: &'static str) -> Command {
        Command { syntax, summary, ..self }
    }

    pub const fn shortcut(self, shortcut: Shortcut) -> Command {
        Command { shortcut: Some(shortcut), ..self }
    }

    pub const fn tips(self, tips: &'static str) -> Command {
        Command { tips, ..self }
    }

    pub const fn category(self, extra_categories: Category) -> Command {
        Command { extra_categories, ..self }
    }

    #[inline]
    pub fn takes(&self, words: usize) -> bool {
        if self.arity < 0 {
            words >= self.arity.unsigned_abs() as usize
        } else {
            words == self.arity as usize
        }
    }

    /// Whether all other threads must be kept out while this request runs.
    #[inline]
    pub fn runs_alone(&self, args: Args<'_>) -> bool {
        self.flags.intersects(Flags::WHOLE_KEYSPACE | Flags::FOLLOWS_PATTERNS)
            && (self.flags.contains(Flags::WHOLE_KEYSPACE) || args[2..].iter().any(|arg| arg.contains(&b'*')))
    }

    /// The keys of a request that has this command's arity. A malformed key count gives none.
    #[inline]
    pub fn keys_of<'a>(&self, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let specs = self.keys.iter().filter(|spec| !spec.flags.contains(KeyFlags::NOT_KEY));
        specs.flat_map(move |spec| spec.positions(args)).map(|position| args[position])
    }

    /// What decides its hash slot: its keys and its shard channels.
    #[inline]
    pub fn routed_names<'a>(&self, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.keys.iter().flat_map(move |spec| spec.positions(args)).map(|position| args[position])
    }

    /// Like [`Command::keys_of`], with what this request does to each.
    pub fn keys_with_flags<'a>(
        &self,
        args: Args<'a>,
    ) -> impl Iterator<Item = (&'a [u8], KeyFlags)> + use<'a> {
        let specs = self.keys.iter().filter(|spec| !spec.flags.contains(KeyFlags::NOT_KEY));
        let name = self.name;
        specs.flat_map(move |spec| {
            let flags = spec.flags_for(name, args);
            spec.positions(args).map(move |position| (args[position], flags))
        })
    }

    pub fn all_categories(&self, family: &Family) -> Category {
        let mut all = self.extra_categories;
        if self.arity != -2 || self.subcommands.is_empty() {
            all |= family.category;
        }
        let implied = [
            (self.flags.contains(Flags::WRITE), Category::WRITE),
            (self.flags.contains(Flags::READONLY) && !all.contains(Category::SCRIPTING), Category::READ),
            (self.flags.contains(Flags::ADMIN), Category::ADMIN | Category::DANGEROUS),
            (self.flags.contains(Flags::PUBSUB), Category::PUBSUB),
            (self.flags.contains(Flags::BLOCKING), Category::BLOCKING),
            (self.flags.contains(Flags::FAST), Category::FAST),
            (!self.flags.contains(Flags::FAST), Category::SLOW),
        ];
        implied.into_iter().filter(|(holds, _)| *holds).fold(all, |all, (_, category)| all | category)
    }
}
