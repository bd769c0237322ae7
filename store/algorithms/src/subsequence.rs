//! The longest common subsequence of two strings, with a bit for each cell of the usual table.
//!
//! Row `i` describes the first `i` bytes of one string. Its bit `j` is clear if byte `j` of the other string
//! lengthens the subsequence. One addition makes 64 cells of a row from those of the row before.

/// Bytes of the subsequence that are adjacent in both strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Where it starts in each string.
    pub starts: [usize; 2],
    pub length: usize,
}

/// Calls `visit` with each row in turn, and returns the last.
fn rows(first: &[u8], second: &[u8], mut visit: impl FnMut(&[u64])) -> Vec<u64> {
    let words = second.len().div_ceil(64);
    // For each distinct byte of `first`, where `second` has it. Other bytes share the first line, which is not read.
    let (mut lines, mut line_of) = (1, [0u16; 256]);
    for byte in first {
        if line_of[usize::from(*byte)] == 0 {
            line_of[usize::from(*byte)] = lines;
            lines += 1;
        }
    }
    let line = |byte: &u8| usize::from(line_of[usize::from(*byte)]) * words;
    let mut places = vec![0u64; usize::from(lines) * words];
    second.iter().enumerate().for_each(|(at, byte)| places[line(byte) + at / 64] |= 1 << (at % 64));

    let mut row = vec![u64::MAX; words];
    for byte in first {
        let mut carry = false;
        for (word, matches) in row.iter_mut().zip(&places[line(byte)..]) {
            let sum;
            (sum, carry) = word.carrying_add(*word & matches, carry);
            *word = sum | *word & !matches;
        }
        visit(&row);
    }
    row
}

pub fn length(first: &[u8], second: &[u8]) -> usize {
    rows(first, second, |_| {}).iter().map(|word| word.count_zeros() as usize).sum()
}

/// The subsequence, last run first. Of several longest ones, it is the one that Redis picks.
pub fn runs(first: &[u8], second: &[u8]) -> Vec<Run> {
    let words = second.len().div_ceil(64);
    let mut table = Vec::with_capacity(first.len() * words);
    rows(first, second, |row| table.extend_from_slice(row));
    let (mut runs, mut ends) = (Vec::new(), [first.len(), second.len()]);
    while let [Some(i), Some(j)] = ends.map(|end| end.checked_sub(1)) {
        let backwards = first[..=i].iter().rev().zip(second[..=j].iter().rev());
        match backwards.take_while(|(a, b)| a == b).count() {
            0 if table[i * words + j / 64] >> (j % 64) & 1 == 0 => ends[0] = i,
            0 => ends[1] = j,
            length => {
                ends = ends.map(|end| end - length);
                runs.push(Run { starts: ends, length });
            }
        }
    }
    runs
}
