//! Adding up the advice of all nodes of a cluster.

use std::cmp::Reverse;

use crate::compression::{self, Saving};
use crate::row::{self, Row};
use crate::target::Target;

pub struct Findings {
    pub rows: Vec<Row>,
    pub savings: Vec<Saving>,
    /// Which nodes they cover. Empty for a single server.
    pub remarks: String,
}

/// Asks `target`, and the other nodes if it is in a cluster.
pub fn ask_all(target: &Target, count: u32) -> Result<Findings, String> {
    let others = other_nodes(target)?;
    if others.is_empty() {
        return Ok(Findings {
            rows: row::ask(target, count)?,
            savings: compression::ask(target)?,
            remarks: String::new(),
        });
    }
    // A shape that no node has among its first may be first in the sum.
    let (mut rows, mut savings, mut failures) =
        (row::ask(target, u32::MAX)?, compression::ask(target)?, Vec::new());
    for node in &others {
        match row::ask(node, u32::MAX).and_then(|rows| Ok((rows, compression::ask(node)?))) {
            Ok((more_rows, more_savings)) => {
                rows.extend(more_rows);
                compression::add(&mut savings, more_savings);
            }
            Err(failure) => failures.push(format!("Left out: {failure}\n")),
        }
    }
    rows.sort_by(|one, other| one.pattern.cmp(&other.pattern));
    let mut rows: Vec<Row> =
        rows.chunk_by(|one, other| one.pattern == other.pattern).filter_map(Row::sum).collect();
    rows.sort_by_key(|row| Reverse((row.duplicate_loads, row.misses)));
    rows.truncate(count as usize);
    let nodes = others.len() + 1;
    let remarks = format!(
        "\nThis adds up {} of the cluster's {nodes} nodes.\n{}",
        nodes - failures.len(),
        failures.concat()
    );
    Ok(Findings { rows, savings, remarks })
}

fn other_nodes(target: &Target) -> Result<Vec<Target>, String> {
    let mut connection = target.connect()?;
    // Any user may ask this. A server that does not answer has its say at `XADVISE`.
    let hello = redis::cmd("HELLO").query::<std::collections::HashMap<String, redis::Value>>(&mut connection);
    let mode = hello.ok().and_then(|fields| redis::from_redis_value_ref::<String>(fields.get("mode")?).ok());
    if mode.as_deref() != Some("cluster") {
        return Ok(Vec::new());
    }
    let listing = redis::cmd("CLUSTER").arg("NODES").query::<String>(&mut connection);
    let listing = listing.map_err(|error| target.failure("CLUSTER NODES", &error))?;
    let other = |line: &str| {
        let [_, address, flags, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let (host, port) = address.split('@').next()?.rsplit_once(':')?;
        (!flags.contains("myself")).then_some(target.at(host, port.parse().ok()?))
    };
    listing.lines().filter_map(other).collect()
}
