//! The arguments of the commands on hash fields' expiries.

use herdless_collections::Hash;
use herdless_store::Ttl;

use crate::commands::expiry::Condition;
use crate::exec::args::{TimeUnit, at_least, integer, invalid_expiry, is, keyword};
use crate::exec::{Args, Context, Error, Outcome};

const TOO_FEW: &str = "ERR wrong number of arguments";

/// Reads `FIELDS numfields field...`, where nothing else may stand.
pub fn only_fields(args: Args<'_>) -> Outcome<Args<'_>> {
    if !is(args[2], "FIELDS") {
        return Err("ERR Mandatory argument FIELDS is missing or not at the right position".into());
    }
    let count = at_least(1, args[3], "ERR Number of fields must be a positive integer")?;
    let fields = Some(&args[4..]).filter(|fields| fields.len() == count);
    fields.ok_or("ERR The `numfields` parameter must match the number of arguments".into())
}

/// The Unix millisecond that `arg` means.
pub fn deadline(cx: &Context<'_>, arg: &[u8], unit: TimeUnit, command: &[u8]) -> Outcome<i64> {
    match integer(arg)? {
        ..0 => Err("ERR invalid expire time, must be >= 0".into()),
        amount => unit
            .to_unix_ms(amount, cx.keyspace.unix_ms())
            // Valkey takes later ones, and nobody can tell them from the year 4199.
            .map(|at| if cx.session.is_primary { at.min(Hash::MAX_EXPIRY) } else { at })
            .filter(|at| *at <= Hash::MAX_EXPIRY)
            .ok_or_else(|| invalid_expiry(command)),
    }
}

/// Takes a count from `rest`, and that many items of `width` words.
fn counted<'a>(rest: &mut Args<'a>, width: usize, bad_count: &'static str) -> Outcome<Args<'a>> {
    let count = at_least(1, rest.split_off_first().ok_or(TOO_FEW)?, bad_count)?;
    let count = i32::try_from(count).map_err(|_| bad_count)? as usize;
    rest.split_off(..count * width).ok_or(TOO_FEW.into())
}

/// Reads options in any order, of which `FIELDS` must be one. `fields` takes that one's words, and `other` says
/// whether it knows any other.
fn with_fields<'a>(
    mut rest: Args<'a>,
    fields: impl Fn(&mut Args<'a>) -> Outcome<Args<'a>>,
    mut other: impl FnMut(&[u8], &mut Args<'a>) -> Outcome<bool>,
) -> Outcome<Args<'a>> {
    let mut found = None;
    while let Some(word) = rest.split_off_first() {
        match &*keyword(word) {
            b"FIELDS" if found.is_some() => return Err("ERR FIELDS keyword specified multiple times".into()),
            b"FIELDS" => found = Some(fields(&mut rest)?),
            option if other(option, &mut rest)? => {}
            _ => return Err(Error::quoting("ERR unknown argument: ", word, "")),
        }
    }
    found.ok_or("ERR missing FIELDS argument".into())
}

/// Reads what follows the time of `HEXPIRE`.
pub fn condition_and_fields<'a>(rest: Args<'a>) -> Outcome<(Condition, Args<'a>)> {
    let fields = |rest: &mut Args<'a>| match rest.len() {
        ..2 => Err("ERR FIELDS requires at least numfields and one field argument".into()),
        _ => counted(rest, 1, "ERR Parameter `numFields` should be greater than 0"),
    };
    let mut condition = Condition::empty();
    let fields = with_fields(rest, fields, |option, _| {
        Ok(Condition::named(option).map(|given| condition |= given).is_some())
    })?;
    if condition.iter().count() > 1 {
        return Err("ERR Multiple condition flags specified".into());
    }
    Ok((condition, fields))
}

/// The arguments of `HGETEX` or `HSETEX`.
pub struct Access<'a> {
    pub lifetime: Option<Ttl>,
    /// Whether all the fields must exist, or none.
    pub must_exist: Option<bool>,
    /// With their values, for `HSETEX`.
    pub fields: Args<'a>,
}

impl<'a> Access<'a> {
    pub fn parse(cx: &Context<'_>, args: Args<'a>, sets: bool) -> Outcome<Access<'a>> {
        let (name, fixed) = if sets { ("hsetex", "KEEPTTL") } else { ("hgetex", "PERSIST") };
        let (mut lifetime, mut must_exist) = (None, None);
        let fields = |rest: &mut Args<'a>| match rest {
            [] => Err(Error::wrong_arity(name)),
            _ => counted(rest, 1 + usize::from(sets), "ERR invalid number of fields"),
        };
        let fields = with_fields(&args[2..], fields, |option, rest| {
            let unit = match option {
                b"FXX" | b"FNX" if sets => {
                    return match must_exist.replace(option == b"FXX") {
                        Some(_) => Err("ERR Only one of FXX or FNX arguments can be specified".into()),
                        None => Ok(true),
                    };
                }
                b"EX" => Some(TimeUnit::Seconds),
                b"PX" => Some(TimeUnit::Millis),
                b"EXAT" => Some(TimeUnit::UnixSeconds),
                b"PXAT" => Some(TimeUnit::UnixMillis),
                _ if option == fixed.as_bytes() => None,
                _ => return Ok(false),
            };
            if lifetime.is_some() {
                let options = format!("EX, PX, EXAT, PXAT or {fixed}");
                return Err(format!("ERR Only one of {options} arguments can be specified").into());
            }
            lifetime = Some(match unit {
                Some(unit) => {
                    let amount = rest.split_off_first().ok_or("ERR missing expire time")?;
                    Ttl::At(deadline(cx, amount, unit, args[0])?)
                }
                None if sets => Ttl::Keep,
                None => Ttl::Never,
            });
            Ok(true)
        })?;
        Ok(Access { lifetime, must_exist, fields })
    }
}
