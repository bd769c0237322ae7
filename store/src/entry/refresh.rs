//! The refresh data of an entry.

pub(super) const REFRESH_BYTES: usize = 32;

/// What stampede protection keeps with a value. All times are in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Refresh {
    /// When `XSET` wrote the value; 0 if a plain command did.
    pub written_at: i64,
    pub grace: i64,
    pub if_error: i64,
    /// The measured load time; 0 until there is one.
    pub delta: u32,
    /// Reads under the `rate` policy.
    pub reads: u32,
}

impl Refresh {
    /// The first two bytes are the entry's number of tags. The six that follow hold any time until the year 6400.
    pub(super) fn to_bytes(self, tags: usize) -> [u8; REFRESH_BYTES] {
        let first = self.written_at.clamp(i64::MIN >> 16, i64::MAX >> 16) << 16 | tags as i64;
        let counts = i64::from(self.delta) | i64::from(self.reads) << 32;
        let words = [first, self.grace, self.if_error, counts].map(i64::to_le_bytes);
        words.as_flattened().try_into().expect("four words")
    }

    #[inline]
    pub(super) fn from_bytes(bytes: &[u8]) -> Refresh {
        let word = |index: usize| i64::from_le_bytes(bytes.as_chunks().0[index]);
        let (delta, reads) = (word(3) as u32, (word(3) >> 32) as u32);
        Refresh { written_at: word(0) >> 16, grace: word(1), if_error: word(2), delta, reads }
    }

    /// A plain write keeps the windows that go with a kept expiry, but has no lifetime or counter.
    pub(crate) fn after_plain_write(self) -> Refresh {
        Refresh { written_at: 0, reads: 0, ..self }
    }
}
