//! Set commands.

use herdless_collections::{Member, Set};
use herdless_protocol::Output;
use herdless_store::Entry;
use rand::Rng;
use smallvec::SmallVec;

use super::algebra::Operand;
use super::sampling::srandmember;
use super::scanning::scan;
use super::{
    DELETES, INSERTS, MEASURES, MOVES, NO_KEYS, POPS, READS, algebra, at_least, length, pop_count,
    remove_each, store,
};
use crate::exec::{Args, Category, Command, Context, Family, KeySpec, Outcome};

const READS_ALL: &[KeySpec] = &[key!(1 to -1 by 1: RO | ACCESS)];
const STORES: &[KeySpec] = &[key!(1: OW | UPDATE), key!(2 to -1 by 1: RO | ACCESS)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "set", category: Category::SET, commands: &[
    Command::new("sadd", -3, sadd, flags!(WRITE | DENY_OOM | FAST), INSERTS)
        .doc("key member [member ...]", "Adds members, and counts the new ones."),
    Command::new("srem", -3, |cx, args| remove_each(cx, args, "srem", Set::remove), flags!(WRITE | FAST), DELETES)
        .doc("key member [member ...]", "Removes members."),
    Command::new("scard", 2, |cx, args| length(cx, args, Set::len), flags!(READONLY | FAST), MEASURES)
        .doc("key", "Counts a set's members."),
    Command::new("sismember", 3, write_memberships, flags!(READONLY | FAST), MEASURES)
        .doc("key member", "Says whether a set has a member."),
    Command::new("smismember", -3, smismember, flags!(READONLY | FAST), READS)
        .doc("key member [member ...]", "Says for each member whether a set has it."),
    Command::new("smembers", 2, smembers, flags!(READONLY), READS)
        .doc("key", "Reads a whole set.").tips("nondeterministic_output_order"),
    Command::new("smove", 4, smove, flags!(WRITE | FAST), MOVES)
        .doc("source destination member", "Moves a member to another set."),
    Command::new("spop", -2, spop, flags!(WRITE | FAST), POPS)
        .doc("key [count]", "Removes members at random, and returns them.").tips("nondeterministic_output"),
    Command::new("srandmember", -2, srandmember, flags!(READONLY), READS)
        .doc("key [count]", "Picks members at random; with repeats if the count is negative.").tips("nondeterministic_output"),
    Command::new("sscan", -3, |cx, args| scan(cx, args, "set"), flags!(READONLY), READS)
        .doc("key cursor [MATCH pattern] [COUNT count]", "Walks a set a page at a time.").tips("nondeterministic_output"),
    Command::new("sinter", -2, sinter, flags!(READONLY), READS_ALL)
        .doc("key [key ...]", "Lists the members that all the sets have.").tips("nondeterministic_output_order"),
    Command::new("sunion", -2, sunion, flags!(READONLY), READS_ALL)
        .doc("key [key ...]", "Lists the members that any of the sets has.").tips("nondeterministic_output_order"),
    Command::new("sdiff", -2, sdiff, flags!(READONLY), READS_ALL)
        .doc("key [key ...]", "Lists the members that only the first set has.").tips("nondeterministic_output_order"),
    Command::new("sinterstore", -3, sinterstore, flags!(WRITE | DENY_OOM), STORES)
        .doc("destination key [key ...]", "Stores the result of SINTER."),
    Command::new("sunionstore", -3, sunionstore, flags!(WRITE | DENY_OOM), STORES)
        .doc("destination key [key ...]", "Stores the result of SUNION."),
    Command::new("sdiffstore", -3, sdiffstore, flags!(WRITE | DENY_OOM), STORES)
        .doc("destination key [key ...]", "Stores the result of SDIFF."),
    Command::new("sintercard", -3, sintercard, flags!(READONLY), &[key!(count at 1 by 1: RO | ACCESS)])
        .doc("numkeys key [key ...] [LIMIT limit]", "Counts the members that all the sets have."),
]};

fn write_set<'a>(out: &mut Output, count: usize, members: impl IntoIterator<Item = Member<'a>>) {
    out.set(count);
    members.into_iter().for_each(|member| out.bulk(member));
}

fn add(cx: &mut Context<'_>, key: &[u8], members: Args<'_>) -> Outcome<usize> {
    let mut set = cx.keyspace.key(key).edit_or_create::<Set>()?;
    let added = members.iter().filter(|member| set.insert(member)).count();
    if added > 0 {
        set.changed("sadd");
    }
    Ok(added)
}

fn sadd(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add(cx, args[1], &args[2..]).map(|added| cx.out.count(added))
}

fn write_memberships(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let set = cx.keyspace.key(args[1]).read_collection::<Set>()?;
    args[2..].iter().for_each(|member| cx.out.flag(set.is_some_and(|set| set.contains(member))));
    Ok(())
}

fn smismember(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.out.array(args.len() - 2);
    write_memberships(cx, args)
}

fn smembers(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let set = cx.keyspace.key(args[1]).read_collection::<Set>()?;
    write_set(cx.out, set.map_or(0, Set::len), set.into_iter().flat_map(Set::iter));
    Ok(())
}

fn smove(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (source, destination, member) = (args[1], args[2], args[3]);
    let destination_type =
        cx.keyspace.key(destination).get().map(Entry::as_collection::<Set>).transpose().map(drop);
    let Some(mut set) = cx.keyspace.key(source).edit::<Set>()? else {
        cx.out.flag(false);
        return Ok(());
    };
    destination_type?;
    let found = set.contains(member);
    cx.out.flag(found);
    if found && source != destination {
        set.remove(member);
        set.changed("srem");
        drop(set);
        add(cx, destination, &[member])?;
    }
    Ok(())
}

fn spop(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let count = pop_count(args)?;
    let Some(mut edit) = cx.keyspace.key(args[1]).edit::<Set>()? else {
        match count {
            Some(_) => cx.out.set(0),
            None => cx.out.nil(),
        }
        return Ok(());
    };
    let ((set, rng), mut popped) = (edit.with_rng(), SmallVec::<[Vec<u8>; 1]>::new());
    if count.is_some_and(|count| count >= set.len()) {
        write_set(cx.out, set.len(), std::mem::take(set).iter());
    } else {
        count.into_iter().for_each(|count| cx.out.set(count));
        for _ in 0..count.unwrap_or(1) {
            let member = set.nth(rng.random_range(0..set.len())).to_vec();
            set.remove(&member);
            cx.out.bulk(&member);
            popped.push(member);
        }
    }
    if count != Some(0) {
        edit.changed("spop");
    }
    drop(edit);
    if !popped.is_empty() && cx.keyspace.owes_command() {
        let words: Vec<_> = [args[1]].into_iter().chain(popped.iter().map(Vec::as_slice)).collect();
        cx.journal_instead("srem", &words);
    }
    Ok(())
}

fn sinter(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let members: Vec<_> = algebra::intersection(Operand::read_all(cx.keyspace, &args[1..], false)?).collect();
    write_set(cx.out, members.len(), members);
    Ok(())
}

fn sunion(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let set = algebra::union(&Operand::read_all(cx.keyspace, &args[1..], false)?);
    write_set(cx.out, set.len(), set.iter());
    Ok(())
}

fn sdiff(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let pairs = algebra::difference(&Operand::read_all(cx.keyspace, &args[1..], false)?);
    write_set(cx.out, pairs.len(), pairs.into_iter().map(|(member, _)| member));
    Ok(())
}

fn sinterstore(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let set: Set = algebra::intersection(Operand::read_all(cx.keyspace, &args[2..], false)?).collect();
    store(cx, args[1], set, "sinterstore")
}

fn sunionstore(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let set = algebra::union(&Operand::read_all(cx.keyspace, &args[2..], false)?);
    store(cx, args[1], set, "sunionstore")
}

fn sdiffstore(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let pairs = algebra::difference(&Operand::read_all(cx.keyspace, &args[2..], false)?);
    let set: Set = pairs.into_iter().map(|(member, _)| member).collect();
    store(cx, args[1], set, "sdiffstore")
}

fn sintercard(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let split = args[2..].split_at_checked(at_least(1, args[1], NO_KEYS)?);
    let (keys, options) = split.ok_or("ERR Number of keys can't be greater than number of args")?;
    let limit = algebra::parse_limit(options)?;
    let members = algebra::intersection(Operand::read_all(cx.keyspace, keys, false)?);
    cx.out.count(members.take(limit).count());
    Ok(())
}
