//! LZF decompression. The `lzf` crate is deprecated, and allocates whatever length the input claims.

/// Fills the empty `out` with exactly `length` bytes, if that is what `input` holds.
pub fn decompress(mut input: &[u8], length: usize, out: &mut Vec<u8>) -> Option<()> {
    while let Some(&control) = input.split_off_first() {
        let (mut count, low_bits) = (usize::from(control >> 5), usize::from(control & 0x1f));
        if count == 0 {
            out.extend_from_slice(input.split_off(..=low_bits)?);
        } else {
            if count == 7 {
                count += usize::from(*input.split_off_first()?);
            }
            let distance = (low_bits << 8 | usize::from(*input.split_off_first()?)) + 1;
            let (start, end) = (out.len().checked_sub(distance)?, out.len() + count + 2);
            // A match may overlap its own output, which then repeats.
            while out.len() < end {
                out.extend_from_within(start..out.len().min(start + end - out.len()));
            }
        }
        if out.len() > length {
            return None;
        }
    }
    (out.len() == length).then_some(())
}
