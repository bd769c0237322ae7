//! The ids of a stream's entries.

use arrayvec::ArrayVec;

/// A Unix millisecond, and a number within it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub ms: u64,
    pub sequence: u64,
}

impl StreamId {
    /// Lower than any entry's id.
    pub const MIN: StreamId = StreamId { ms: 0, sequence: 0 };
    pub const MAX: StreamId = StreamId { ms: u64::MAX, sequence: u64::MAX };

    pub fn next(self) -> Option<StreamId> {
        u128::from(self).checked_add(1).map(StreamId::from)
    }

    pub fn previous(self) -> Option<StreamId> {
        u128::from(self).checked_sub(1).map(StreamId::from)
    }

    /// As in `1700000000000-0`.
    #[inline]
    pub fn text(self) -> impl AsRef<[u8]> {
        let (mut text, mut digits) = (ArrayVec::<u8, 41>::new(), itoa::Buffer::new());
        let mut add = |part: &str| text.try_extend_from_slice(part.as_bytes()).expect("room for two numbers");
        add(digits.format(self.ms));
        add("-");
        add(digits.format(self.sequence));
        text
    }
}

impl From<StreamId> for u128 {
    fn from(id: StreamId) -> u128 {
        u128::from(id.ms) << 64 | u128::from(id.sequence)
    }
}

impl From<u128> for StreamId {
    fn from(number: u128) -> StreamId {
        StreamId { ms: (number >> 64) as u64, sequence: number as u64 }
    }
}
