//! Turns the fuzzer's bytes into requests that mostly follow the command table's syntax.

use std::sync::LazyLock;

use herdless::offline::{self, Argument, Command, Kind};
use herdless_testkit::Reply;
use libfuzzer_sys::arbitrary::{Result, Unstructured};

type Word = Vec<u8>;

/// These end the process, write files or sleep.
const LEFT_OUT: &[&str] =
    &["shutdown", "save", "bgsave", "debug", "config|rewrite", "acl|save", "replicaof", "slaveof"];
/// These would lift the bounds on memory, or have files written.
const FIXED_SETTINGS: &[&str] = &["maxmemory", "proto-max-bulk-len", "save", "dir", "dbfilename"];
/// A script of the fuzzer's making might never end, since the clock stands still.
const SCRIPTS: &[&str] = &[
    "return redis.call(unpack(ARGV))",
    "return {redis.pcall(unpack(ARGV)), KEYS}",
    "redis.setresp(3) return redis.call(unpack(ARGV))",
];

/// Most are named after a group of commands, which prefers them, so that types usually match.
const KEYS: &[&str] =
    &["string", "hash", "set", "sorted-set", "list", "geo", "hyperloglog", "stampede", "a", ""];
const SMALL_NUMBERS: &[&str] = &["1", "0", "2", "-1", "3", "10", "100", "1000"];
const PATTERNS: &[&str] = &["*", "a", "?", "[a-c]*", "[^a]", "\\", "[", "*a*a*b", "st*", "__key*"];
#[rustfmt::skip]
const DICTIONARY: &[&str] = &[
    "-2", "7", "8", "15", "16", "63", "64", "65", "127", "128", "129", "255", "256", "512", "32767", "32768",
    "65535", "65536", "600000", "600001", "1048575", "1048576", "8388607", "8388608", "2147483647", "2147483648",
    "-2147483648", "4294967295", "4294967296", "1893456001", "1893456001000", "9007199254740993",
    "9223372036854775", "9223370000000000000", "4611686018427387904", "-4611686018427387904",
    "9223372036854775806", "9223372036854775807", "9223372036854775808", "-9223372036854775807",
    "-9223372036854775808", "18446744073709551615", "18446744073709551616", "-0", "01", "+1", " 1", "0.5", "-0.5",
    "0.001", "1e308", "-1e308", "5e-324", "1e4932", "1e-4950", "0x10", "inf", "+inf", "-inf", "nan", "(1", "(inf",
    "(", "[a", "(b", "[", "-", "+", "i1", "u1", "i8", "u8", "i64", "u63", "u64", "#1", "#9223372036854775807",
    "string", "hash", "set", "zset", "list", "yes", "no", "KEA", "KEAmn", "allkeys-lru", "allkeys-lfu",
    "allkeys-random", "volatile-ttl", "noeviction", "default", "on", "off", "nopass", ">a", "~a*", "%R~*", "&*",
    "+@all", "-@write", "+get", "-config|set", "reset", "normal", "pubsub", "get", "config|get", "everything",
    "__redis__:invalidate", "\r\n", "\0", "",
];

struct Table {
    commands: Vec<Command>,
    settings: Vec<&'static str>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| Table {
    commands: offline::commands().into_iter().filter(|command| !LEFT_OUT.contains(&command.name)).collect(),
    settings: offline::live_settings().into_iter().filter(|name| !FIXED_SETTINGS.contains(name)).collect(),
});

/// What the server has said that the fuzzer could not guess.
#[derive(Default)]
pub struct Heard {
    tokens: Vec<Word>,
    /// Such as a client's id, a digest or the payload of `DUMP`.
    last: Word,
}

impl Heard {
    pub fn note(&mut self, reply: &Reply) {
        match reply {
            Reply::Bulk(bytes) => self.last.clone_from(bytes),
            Reply::Int(number) => self.last = number.to_string().into(),
            Reply::Array(items) => {
                if let [_, _, _, Reply::Bulk(token), Reply::Int(_), ..] = &items[..] {
                    self.tokens.insert(0, token.clone());
                }
            }
            _ => {}
        }
    }
}

pub fn generate(choices: &mut Unstructured<'_>, heard: &Heard) -> Result<Vec<Word>> {
    let mut writer = Writer { choices, heard, group: "", words: Vec::new() };
    writer.command()?;
    Ok(writer.words)
}

struct Writer<'a, 'input> {
    choices: &'a mut Unstructured<'input>,
    heard: &'a Heard,
    group: &'static str,
    words: Vec<Word>,
}

impl Writer<'_, '_> {
    fn command(&mut self) -> Result<()> {
        let Command { name, group, syntax } = self.choices.choose(&TABLE.commands)?;
        self.group = group;
        self.words.extend(name.split('|').map(Word::from));
        match *name {
            "eval" | "eval_ro" => {
                self.one_of(SCRIPTS)?;
                self.words.extend(["1", "a"].map(Word::from));
                // Once the input is used up, every choice is the first, which is not a script.
                self.command()
            }
            "script|load" => self.one_of(SCRIPTS),
            "config|set" => {
                self.one_of(&TABLE.settings)?;
                self.value("value")
            }
            _ => {
                let first = self.words.len();
                self.sequence(syntax)?;
                self.garble(first)
            }
        }
    }

    fn sequence(&mut self, arguments: &[Argument]) -> Result<()> {
        for (index, argument) in arguments.iter().enumerate() {
            let most = if argument.multiple { 4 } else { 1 };
            let count = self.choices.int_in_range(u8::from(!argument.optional)..=most)?;
            if index > 0 && ["numkeys", "numtags"].contains(&&*arguments[index - 1].name) {
                self.words.pop();
                self.words.push(count.to_string().into());
            }
            for _ in 0..count {
                self.argument(argument)?;
            }
        }
        Ok(())
    }

    fn argument(&mut self, argument: &Argument) -> Result<()> {
        self.words.extend(argument.token.clone().map(Word::from));
        match &argument.kind {
            Kind::Literal => Ok(()),
            Kind::Value => self.value(&argument.name),
            Kind::Sequence(parts) => self.sequence(parts),
            Kind::Choice(parts) => {
                let part = self.choices.choose(parts)?;
                self.sequence(std::slice::from_ref(part))
            }
        }
    }

    /// Mostly what suits an argument of this name.
    fn value(&mut self, name: &str) -> Result<()> {
        let choice: u8 = self.choices.arbitrary()?;
        let word = match (choice, name) {
            (..240, "key" | "source" | "destination" | "newkey" | "destkey" | "channel" | "shardchannel") => {
                match choice {
                    ..100 if KEYS.contains(&self.group) => self.group.into(),
                    ..160 if KEYS.contains(&self.group) => [self.group, "2"].concat().into(),
                    _ => KEYS[usize::from(choice) % KEYS.len()].into(),
                }
            }
            // So few that an invalidation usually finds values.
            (..240, "tag") => vec![b'a' + choice % 3],
            (..200, "pattern") => PATTERNS[usize::from(choice) % PATTERNS.len()].into(),
            (..200, "token" | "t") => {
                self.heard.tokens.get(usize::from(choice) % 3).cloned().unwrap_or_default()
            }
            (..200, "digest" | "id" | "sha1" | "serialized-value" | "payload") | (250.., _) => {
                self.heard.last.clone()
            }
            (..110, _) => SMALL_NUMBERS[usize::from(choice) % SMALL_NUMBERS.len()].into(),
            (..220, _) => return self.one_of(DICTIONARY),
            // Past the sizes at which a value changes its encoding.
            (..235, _) => vec![choice; *self.choices.choose(&[45, 65, 256, 5000, 20_000, 70_000])?],
            _ => {
                let length = self.choices.int_in_range(0..=24)?;
                self.choices.bytes(length)?.into()
            }
        };
        self.words.push(word);
        Ok(())
    }

    fn one_of(&mut self, words: &[&str]) -> Result<()> {
        self.words.push(Word::from(*self.choices.choose(words)?));
        Ok(())
    }

    /// Now and then departs from the syntax, in the arguments from `first` on.
    fn garble(&mut self, first: usize) -> Result<()> {
        let choice: u8 = self.choices.arbitrary()?;
        if choice < 224 {
            return Ok(());
        }
        self.value("value")?;
        let (place, last) = (self.choices.int_in_range(first..=self.words.len() - 1)?, self.words.len() - 1);
        match choice % 5 {
            0 => self.words.truncate(place),
            1 => self.words.swap(place, last),
            2 => drop(self.words.swap_remove(place)),
            3 => self.words.extend_from_within(place..last),
            // Enough distinct members for a collection's large encoding.
            _ => self.words.splice(last.., (0..600).map(|number| number.to_string().into())).for_each(drop),
        }
        Ok(())
    }
}
