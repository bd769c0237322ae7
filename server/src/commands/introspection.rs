//! `COMMAND`: the table, for clients.

use herdless_protocol::Output;
use herdless_store::Glob;

use crate::exec::args::keyword;
use crate::exec::table::syntax;
use crate::exec::table::syntax::{Argument, Kind};
use crate::exec::{
    Args, Category, Command, Context, Error, Family, Flags, KeyFlags, KeySpec, Outcome, Span, Spec,
};

const FLAGS: Flags = flags!(LOADING | STALE);
const UNORDERED: &str = "nondeterministic_output_order";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", category: Category::CONNECTION, commands: &[
    Command { arity: -1, handler: info, flags: FLAGS, tips: UNORDERED, ..Command::container("command", "Describes every command.", &[
        Command::new("command|count", 2, count, FLAGS, &[]).doc("", "Counts the commands."),
        Command::new("command|info", -2, info, FLAGS, &[]).doc("[name ...]", "Gives the arity, flags and keys of commands.").tips(UNORDERED),
        Command::new("command|docs", -2, docs, FLAGS, &[]).doc("[name ...]", "Gives the summary and syntax of commands.").tips(UNORDERED),
        Command::new("command|list", -2, list, FLAGS, &[])
            .doc("[FILTERBY <MODULE module | ACLCAT category | PATTERN pattern>]", "Lists the names of commands.").tips(UNORDERED),
        Command::new("command|getkeys", -3, |cx, args| getkeys(cx, args, false), FLAGS, &[])
            .doc("command [arg ...]", "Gives the keys of a request."),
        Command::new("command|getkeysandflags", -3, |cx, args| getkeys(cx, args, true), FLAGS, &[])
            .doc("command [arg ...]", "Gives the keys of a request, and what it does with each."),
        Command::help("command|help"),
    ])},
]};

fn count(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.count(cx.server.commands.top_level().len());
    Ok(())
}

/// The commands that a request asks about: those it names, or all.
fn named(cx: &Context<'_>, args: Args<'_>) -> Vec<Option<&'static Spec>> {
    match args {
        [_, _, _, ..] => args[2..].iter().map(|name| cx.server.commands.find_full(name)).collect(),
        _ => cx.server.commands.top_level().into_iter().map(Some).collect(),
    }
}

fn write_words(out: &mut Output, words: &[impl AsRef<[u8]>]) {
    out.set(words.len());
    words.iter().for_each(|word| out.status(word));
}

fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let specs = named(cx, args);
    cx.out.array(specs.len());
    for spec in specs {
        match spec {
            Some(spec) => write_info(cx.out, spec),
            None => cx.out.nil(),
        }
        cx.check_reply_size()?;
    }
    Ok(())
}

/// The first key, the last and the step, as far as one range can say them.
fn legacy_range(keys: &[KeySpec]) -> [i64; 3] {
    let ranges = keys.iter().filter_map(|spec| match spec.span {
        Span::Range { last, step } => Some([
            spec.first as isize,
            if last < 0 { last } else { spec.first as isize + last },
            step as isize,
        ]),
        Span::Counted { .. } | Span::Streams | Span::Option { .. } => None,
    });
    ranges
        .reduce(|[first, _, step], [_, last, _]| [first, last, step])
        .unwrap_or_default()
        .map(|number| number as i64)
}

fn write_info(out: &mut Output, spec: &Spec) {
    let movable = spec.keys.iter().any(|key| !matches!(key.span, Span::Range { .. }));
    out.array(10);
    out.bulk(spec.name);
    out.int(spec.arity.into());
    write_words(out, &(if movable { spec.flags | Flags::MOVABLE_KEYS } else { spec.flags }).names());
    legacy_range(spec.keys).into_iter().for_each(|number| out.int(number));
    write_words(out, &spec.categories.names().iter().map(|name| format!("@{name}")).collect::<Vec<_>>());
    out.set(spec.tips.split_whitespace().count());
    spec.tips.split_whitespace().for_each(|tip| out.bulk(tip));
    out.set(spec.keys.len());
    spec.keys.iter().for_each(|key| write_key_spec(out, key));
    if spec.children.is_empty() {
        out.set(0)
    } else {
        out.array(spec.children.len())
    }
    spec.children.iter().for_each(|child| write_info(out, child));
}

fn write_key_spec(out: &mut Output, key: &KeySpec) {
    let start_step = |out: &mut Output, name: &str, kind: &str| {
        out.bulk(name);
        out.map(2);
        ["type", kind, "spec"].iter().for_each(|word| out.bulk(word));
    };
    let write_step = |out: &mut Output, name: &str, kind: &str, fields: &[(&str, i64)]| {
        start_step(out, name, kind);
        out.map(fields.len());
        out.named_ints(fields.iter().copied());
    };
    out.map(3);
    out.bulk("flags");
    write_words(out, &key.flags.names());
    let write_keyword = |out: &mut Output, word: &str| {
        start_step(out, "begin_search", "keyword");
        out.map(2);
        ["keyword", word].iter().for_each(|word| out.bulk(word));
        out.named_ints([("startfrom", key.first as i64)]);
    };
    match key.span {
        Span::Streams => write_keyword(out, "STREAMS"),
        Span::Option { word: Some(word), .. } => write_keyword(out, word),
        Span::Option { word: None, .. } => write_step(out, "begin_search", "unknown", &[]),
        _ => write_step(out, "begin_search", "index", &[("index", key.first as i64)]),
    }
    let write_range = |out: &mut Output, last: isize, step: usize, limit: i64| {
        write_step(
            out,
            "find_keys",
            "range",
            &[("lastkey", last as i64), ("keystep", step as i64), ("limit", limit)],
        );
    };
    match key.span {
        Span::Streams => write_range(out, -1, 1, 2),
        Span::Option { word: Some(_), .. } => write_range(out, 0, 1, 0),
        Span::Option { word: None, .. } => write_step(out, "find_keys", "unknown", &[]),
        Span::Range { last, step } => write_range(out, last, step, 0),
        Span::Counted { step } => write_step(
            out,
            "find_keys",
            "keynum",
            &[("keynumidx", 0), ("firstkey", 1), ("keystep", step as i64)],
        ),
    }
}

fn docs(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let specs: Vec<&Spec> = named(cx, args).into_iter().flatten().collect();
    cx.out.map(specs.len());
    specs.into_iter().try_for_each(|spec| {
        write_docs(cx.out, spec);
        cx.check_reply_size()
    })
}

fn write_docs(out: &mut Output, spec: &Spec) {
    let arguments = syntax::parse(spec.syntax);
    out.bulk(spec.name);
    out.map(2 + usize::from(!arguments.is_empty()) + usize::from(!spec.children.is_empty()));
    ["summary", spec.summary, "group", spec.group].iter().for_each(|word| out.bulk(word));
    write_arguments(out, &arguments);
    if !spec.children.is_empty() {
        out.bulk("subcommands");
        out.map(spec.children.len());
        spec.children.iter().for_each(|child| write_docs(out, child));
    }
}

/// Writes the field `arguments`, unless there are none.
fn write_arguments(out: &mut Output, arguments: &[Argument]) {
    if arguments.is_empty() {
        return;
    }
    out.bulk("arguments");
    out.array(arguments.len());
    for argument in arguments {
        let (kind, parts) = match &argument.kind {
            Kind::Value => ("string", &[][..]),
            Kind::Literal => ("pure-token", &[][..]),
            Kind::Choice(parts) => ("oneof", &parts[..]),
            Kind::Sequence(parts) => ("block", &parts[..]),
        };
        let flags = [
            ("optional", argument.optional),
            ("multiple", argument.multiple),
            ("multiple_token", argument.multiple && argument.token.is_some()),
        ];
        let flags: Vec<&str> = flags.iter().filter(|(_, set)| *set).map(|(name, _)| *name).collect();
        out.map(3 + usize::from(argument.token.is_some()) + usize::from(!parts.is_empty()));
        ["name", &argument.name, "type", kind].iter().for_each(|word| out.bulk(word));
        argument.token.iter().flat_map(|token| ["token", token]).for_each(|word| out.bulk(word));
        out.bulk("flags");
        write_words(out, &flags);
        write_arguments(out, parts);
    }
}

fn list(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut specs: Vec<&Spec> = cx
        .server
        .commands
        .top_level()
        .into_iter()
        .flat_map(|spec| [spec].into_iter().chain(&spec.children))
        .collect();
    match &args[2..] {
        [] => {}
        [filter, kind, value] if &*keyword(filter) == b"FILTERBY" => match &*keyword(kind) {
            b"MODULE" => specs.clear(),
            b"ACLCAT" => specs.retain(|spec| {
                Category::named(value).is_some_and(|category| spec.categories.contains(category))
            }),
            b"PATTERN" => {
                let pattern = Glob::new(&value.to_ascii_lowercase())?;
                specs.retain(|spec| pattern.matches(spec.name.as_bytes()));
            }
            _ => return Err(Error::SYNTAX),
        },
        _ => return Err(Error::SYNTAX),
    }
    cx.out.bulks(specs.iter().map(|spec| spec.name));
    Ok(())
}

fn getkeys(cx: &mut Context<'_>, args: Args<'_>, with_flags: bool) -> Outcome {
    let request = &args[2..];
    let spec = cx.server.commands.find(request[0]).and_then(|spec| {
        if spec.children.is_empty() || request.len() == 1 { Some(spec) } else { spec.subcommand(request) }
    });
    let spec = spec.ok_or("ERR Invalid command specified")?;
    if spec.keys.iter().all(|key| key.flags.contains(KeyFlags::NOT_KEY)) {
        return Err("ERR The command has no key arguments".into());
    }
    if !spec.takes(request.len()) {
        return Err("ERR Invalid number of arguments specified for command".into());
    }
    let mut counted = spec.keys.iter().filter(|key| matches!(key.span, Span::Counted { .. } | Span::Streams));
    if counted.any(|key| key.positions(request).len() == 0) && !spec.flags.contains(Flags::NO_MANDATORY_KEYS)
    {
        return Err("ERR Invalid arguments specified for command".into());
    }
    cx.out.array(spec.keys_of(request).count());
    for (key, flags) in spec.keys_with_flags(request) {
        if with_flags {
            cx.out.array(2);
        }
        cx.out.bulk(key);
        if with_flags {
            write_words(cx.out, &flags.names());
        }
    }
    Ok(())
}
