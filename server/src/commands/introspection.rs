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
    let ranges = keys.iter().filter_map(|spec| {
        let Span::Range { last, step } = spec.span else { return None };
        let (first, last) = (spec.first as i64, last as i64);
        Some([first, if last < 0 { last } else { first + last }, step as i64])
    });
    ranges.reduce(|[first, _, step], [_, last, _]| [first, last, step]).unwrap_or_default()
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

/// One of the two steps by which a client finds keys.
fn write_step(out: &mut Output, kind: &str, keyword: Option<&str>, numbers: &[(&str, i64)]) {
    out.map(2);
    out.named("type").bulk(kind);
    out.named("spec").map(usize::from(keyword.is_some()) + numbers.len());
    if let Some(keyword) = keyword {
        out.named("keyword").bulk(keyword);
    }
    out.named_ints(numbers.iter().copied());
}

fn write_key_spec(out: &mut Output, key: &KeySpec) {
    out.map(3);
    write_words(out.named("flags"), &key.flags.names());
    let (begin, first) = (out.named("begin_search"), key.first as i64);
    match key.span {
        Span::Streams => write_step(begin, "keyword", Some("STREAMS"), &[("startfrom", first)]),
        Span::Option { word: None, .. } => write_step(begin, "unknown", None, &[]),
        Span::Option { word, .. } => write_step(begin, "keyword", word, &[("startfrom", first)]),
        _ => write_step(begin, "index", None, &[("index", first)]),
    }
    let range = |last, step, limit| vec![("lastkey", last), ("keystep", step), ("limit", limit)];
    let (kind, numbers) = match key.span {
        Span::Streams => ("range", range(-1, 1, 2)),
        Span::Option { word: None, .. } => ("unknown", vec![]),
        Span::Option { .. } => ("range", range(0, 1, 0)),
        Span::Range { last, step } => ("range", range(last as i64, step as i64, 0)),
        Span::Counted { step } => {
            ("keynum", vec![("keynumidx", 0), ("firstkey", 1), ("keystep", step as i64)])
        }
    };
    write_step(out.named("find_keys"), kind, None, &numbers);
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
        out.named("subcommands").map(spec.children.len());
        spec.children.iter().for_each(|child| write_docs(out, child));
    }
}

/// Writes the field `arguments`, unless there are none.
fn write_arguments(out: &mut Output, arguments: &[Argument]) {
    if arguments.is_empty() {
        return;
    }
    out.named("arguments").array(arguments.len());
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
        write_words(out.named("flags"), &flags);
        write_arguments(out, parts);
    }
}

fn list(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let with_children = |spec: &'static Spec| [spec].into_iter().chain(&spec.children);
    let mut specs: Vec<&Spec> = cx.server.commands.top_level().into_iter().flat_map(with_children).collect();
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
    let spec = cx.server.commands.named_by(request).ok_or("ERR Invalid command specified")?;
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
