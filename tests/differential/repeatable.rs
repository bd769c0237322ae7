//! Which commands have one right answer, at a bearable cost. The rest are not sent.

use super::catalog::RELAY;
use super::words::LIFETIMES;

/// A command's arguments in upper case, without the script that relays it.
pub struct Command(Vec<String>);

impl Command {
    pub fn new(args: &[Vec<u8>]) -> Command {
        let args = if Command::is_relayed(args) { &args[3..] } else { args };
        Command(args.iter().map(|arg| String::from_utf8_lossy(arg).to_uppercase()).collect())
    }

    pub fn is_relayed(args: &[Vec<u8>]) -> bool {
        args.len() > 3 && args[1] == RELAY.as_bytes()
    }

    pub fn arg(&self, index: usize) -> &str {
        self.0.get(index).map_or("", String::as_str)
    }

    pub fn name(&self) -> &str {
        self.arg(0)
    }

    pub fn cursor_index(&self) -> usize {
        if self.name() == "SCAN" { 1 } else { 2 }
    }

    pub fn has(&self, word: &str) -> bool {
        self.0.iter().any(|arg| arg == word)
    }

    /// What follows each occurrence of an option.
    pub fn values_of(&self, option: &str) -> impl Iterator<Item = &str> {
        self.0.windows(2).filter(move |pair| pair[0] == option).map(|pair| &*pair[1])
    }

    /// Where the key is, if this is a range by member. That is undefined unless all scores are equal.
    pub fn lex_key(&self) -> Option<usize> {
        let by_member = self.name().starts_with('Z') && (self.name().contains("LEX") || self.has("BYLEX"));
        by_member.then_some(if self.name() == "ZRANGESTORE" { 2 } else { 1 })
    }

    /// `can_block` is false inside a transaction or a script.
    pub fn is_repeatable(&self, can_block: bool) -> bool {
        let integer = |text: &str| text.trim_start_matches('#').parse::<i64>().ok();
        let any_in = |args: &[String], range: std::ops::Range<i64>| {
            args.iter().filter_map(|arg| integer(arg)).any(|number| range.contains(&number))
        };
        // A short life ends mid-test. GT and LT between two equal lives depend on the millisecond.
        let is_racy_life = |text: &str| {
            integer(text).is_some_and(|life| {
                life > 0
                    && (life < LIFETIMES.start || life >= LIFETIMES.end && (self.has("GT") || self.has("LT")))
            })
        };
        let waits = |text: &str| {
            can_block && text.parse().is_ok_and(|wait: f64| wait == 0.0 || (0.01..1e16).contains(&wait))
        };
        let huge_string = 100_000..1 << 32;
        match self.name() {
            "EXPIRE" | "PEXPIRE" | "HEXPIRE" | "HPEXPIRE" | "SETEX" | "PSETEX" => !is_racy_life(self.arg(2)),
            "SET" | "GETEX" | "MSETEX" | "HGETEX" | "HSETEX" => {
                !self.0.windows(2).any(|pair| matches!(&*pair[0], "EX" | "PX") && is_racy_life(&pair[1]))
            }
            "BLPOP" | "BRPOP" | "BLMOVE" | "BRPOPLPUSH" | "BZPOPMIN" | "BZPOPMAX" => {
                !waits(self.arg(self.0.len() - 1))
            }
            // In a malformed request, Redis finds keys by the word `STREAMS` alone.
            "COMMAND" if self.arg(2).starts_with("XREAD") => false,
            // Redis lets `SET ... IFEQ` test a value without the permission to read it, and herdless does not.
            "COMMAND" => {
                self.0.len() > 1 && !self.0.iter().any(|arg| arg.starts_with("IF") || arg == "DELEX")
            }
            // In a small list, Redis lets an index this large wrap around.
            "LSET" | "LINDEX" => integer(self.arg(2)).is_none_or(|index| index.unsigned_abs() < 1 << 31),
            // Redis takes whatever C's `strtoull` does for a cursor.
            "SCAN" | "HSCAN" | "SSCAN" | "ZSCAN" => {
                !matches!(self.arg(self.cursor_index()), " 1" | "-0" | "-9223372036854775809")
            }
            "BLMPOP" | "BZMPOP" => !waits(self.arg(1)),
            "SETRANGE" | "SETBIT" => !any_in(&self.0, huge_string),
            // herdless takes a start without an end, as Valkey does.
            "BITCOUNT" => self.0.len() != 3,
            "BITFIELD" => !self
                .0
                .windows(3)
                .any(|op| matches!(&*op[0], "SET" | "INCRBY") && any_in(&op[2..], huge_string.clone())),
            "SRANDMEMBER" | "HRANDFIELD" | "ZRANDMEMBER" => !any_in(&self.0, i64::MIN + 1..-1000),
            // The two servers pop different members, and only a further command can undo that.
            "SPOP" => can_block,
            _ => super::streams::is_repeatable(self, can_block),
        }
    }
}
