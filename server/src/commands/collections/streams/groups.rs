//! `XGROUP` and `XACK`.

use herdless_collections::Stream;
use herdless_collections::stream::{Group, Log};

use super::{ids, no_group};
use crate::exec::args::{integer, is};
use crate::exec::{Args, Context, Error, Outcome};

const NO_STREAM: &str = "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want \
                         to use the MKSTREAM option to create an empty stream automatically.";

/// The options of `CREATE` and `SETID`.
#[derive(Default)]
struct Options {
    makes_stream: bool,
    entries_read: Option<u64>,
}

impl Options {
    fn parse(args: Args<'_>, is_create: bool) -> Outcome<Options> {
        let (mut options, mut rest) = (Options::default(), &args[5..]);
        while let Some(word) = rest.split_off_first() {
            if is_create && is(word, "MKSTREAM") {
                options.makes_stream = true;
            } else if is(word, "ENTRIESREAD")
                && let Some(count) = rest.split_off_first()
            {
                options.entries_read = match integer(count)? {
                    ..-1 => return Err("ERR value for ENTRIESREAD must be positive or -1".into()),
                    count => count.try_into().ok(),
                };
            } else {
                return Err(Error::subcommand_syntax(args));
            }
        }
        Ok(options)
    }

    fn entries_read(&self, log: &Log) -> Option<u64> {
        self.entries_read.map(|count| count.min(log.history().entries_added))
    }
}

pub fn create(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (options, key) = (Options::parse(args, true)?, cx.keyspace.key(args[2]));
    if !key.exists() && !options.makes_stream {
        return Err(NO_STREAM.into());
    }
    let mut stream = key.edit_or_create::<Stream>()?;
    if args.len() > 8 {
        return Err(Error::subcommand_syntax(args));
    }
    let id = if args[4] == b"$" { stream.log().history().last_id } else { ids::exact(args[4])? };
    let group = Group::new(id, options.entries_read(stream.log()));
    if !stream.add_group(args[3], group) {
        return Err("BUSYGROUP Consumer Group name already exists".into());
    }
    stream.changed_quietly(Some("xgroup-create"));
    cx.out.ok();
    Ok(())
}

/// Lets `change` work on the group that a subcommand names. It returns `None` if it changed nothing.
fn change_group<T>(
    cx: &mut Context<'_>,
    args: Args<'_>,
    event: &'static str,
    change: impl FnOnce(&Log, &mut Group) -> Outcome<Option<T>>,
) -> Outcome<Option<T>> {
    let mut stream = cx.keyspace.key(args[2]).edit::<Stream>()?.ok_or(NO_STREAM)?;
    let changed = stream.with_group(args[3], change).ok_or_else(|| no_group(args[2], args[3]))??;
    Ok(changed.inspect(|_| stream.changed_quietly(Some(event))))
}

pub fn set_id(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let options = Options::parse(args, false)?;
    change_group(cx, args, "xgroup-setid", |log, group| {
        if args.len() > 7 {
            return Err(Error::subcommand_syntax(args));
        }
        group.last_delivered =
            if args[4] == b"$" { log.history().last_id } else { ids::open_ended(args[4], 0)? };
        group.entries_read = options.entries_read(log);
        Ok(Some(()))
    })?;
    cx.ok()
}

pub fn destroy(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut stream = cx.keyspace.key(args[2]).edit::<Stream>()?.ok_or(NO_STREAM)?;
    let existed = stream.remove_group(args[3]);
    if existed {
        stream.changed_quietly(Some("xgroup-destroy"));
        stream.wake_blocked();
    }
    cx.out.flag(existed);
    Ok(())
}

pub fn create_consumer(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let now = cx.keyspace.unix_ms();
    let created = change_group(cx, args, "xgroup-createconsumer", |_, group| {
        Ok(group.consumer(args[4]).is_none().then(|| group.see(args[4], now)))
    })?;
    cx.out.flag(created.is_some());
    Ok(())
}

pub fn delete_consumer(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let pending =
        change_group(cx, args, "xgroup-delconsumer", |_, group| Ok(group.remove_consumer(args[4])))?;
    cx.out.count(pending.unwrap_or(0));
    Ok(())
}

pub fn xack(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut acknowledged = 0;
    if let Some(mut stream) = cx.keyspace.key(args[1]).edit::<Stream>()? {
        let count = stream.with_group(args[2], |_, group| {
            ids::all_exact(&args[3..]).map(|ids| ids.into_iter().filter(|id| group.acknowledge(*id)).count())
        });
        acknowledged = count.unwrap_or(Ok(0))?;
        if acknowledged > 0 {
            stream.changed_quietly(None);
        }
    }
    cx.out.count(acknowledged);
    Ok(())
}
