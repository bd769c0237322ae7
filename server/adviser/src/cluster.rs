//! Adding up the advice of all nodes of a cluster.

use crate::compression::{self, Saving};
use crate::connection::{Connection, Frame, field};
use crate::row::{self, Row};
use crate::table;
use crate::target::Target;

/// Asks `target`, and the other nodes if it is in a cluster. Gives the text to print.
pub fn advise(target: &Target, count: u32) -> Result<String, String> {
    let mut connection = target.connect()?;
    let others = other_nodes(target, &mut connection)?;
    // A shape that no node has among its first may be first in the sum.
    let each = if others.is_empty() { count } else { u32::MAX };
    let ask = |node: &mut Connection| Ok::<_, String>((row::ask(node, each)?, compression::ask(node)?));
    let ((mut rows, mut savings), mut failures) = (ask(&mut connection)?, Vec::new());
    if others.is_empty() {
        return Ok(render(&rows, &savings));
    }
    for node in &others {
        match node.connect().and_then(|mut node| ask(&mut node)) {
            Ok((more_rows, more_savings)) => {
                rows.extend(more_rows);
                compression::add(&mut savings, more_savings);
            }
            Err(failure) => failures.push(format!("Left out: {failure}\n")),
        }
    }
    let mut rows = row::merge(rows);
    rows.truncate(count as usize);
    let (text, nodes) = (render(&rows, &savings), others.len() + 1);
    let answered = nodes - failures.len();
    Ok(format!("{text}\nThis adds up {answered} of the cluster's {nodes} nodes.\n{}", failures.concat()))
}

fn render(rows: &[Row], savings: &[Saving]) -> String {
    table::render(rows, table::Audience::Running) + &compression::render(savings, rows)
}

pub fn other_nodes(target: &Target, connection: &mut Connection) -> Result<Vec<Target>, String> {
    // Any user may ask this. A server that does not answer has its say at `XADVISE`.
    let mode = connection.call(&["HELLO"]).ok().and_then(|hello| field(&hello, "mode"));
    if mode.is_none_or(|mode| mode != b"cluster") {
        return Ok(Vec::new());
    }
    let Frame::BulkString(listing) = connection.call(&["CLUSTER", "NODES"])? else {
        return Err(format!("{} gave no list of nodes", connection.name));
    };
    let other = |line: &str| {
        let [_, address, flags, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let (host, port) = address.split('@').next()?.rsplit_once(':')?;
        (!flags.contains("myself")).then_some(target.at(host, port.parse().ok()?))
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(other).collect())
}
