//! Cache hints. They never read or fault, so any address will do.

pub const CACHE_LINE: usize = 64;

/// Starts loading the cache line at `address`, to be read.
#[inline(always)]
pub fn for_read(address: usize) {
    // SAFETY: a prefetch accesses no memory and is valid for every address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, nomem, preserves_flags));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, nomem, preserves_flags));
    }
    let _ = address;
}

/// Starts taking the cache line at `address` from whichever core wrote it last.
#[inline(always)]
pub fn for_write(address: usize) {
    // SAFETY: as in `for_read`. The few x86-64 processors without the instruction ignore it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, nomem, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    for_read(address);
}

/// Copies a large value. Its new memory is seldom in the cache, and one `memcpy` then takes twice as long as
/// short ones with their lines loaded ahead.
pub fn copy(bytes: &[u8]) -> Vec<u8> {
    const STEP: usize = 16 * CACHE_LINE;
    let mut copy = Vec::<u8>::with_capacity(bytes.len());
    for step in bytes.chunks(STEP) {
        let ahead = copy.as_ptr().addr() + copy.len() + 2 * STEP;
        (ahead..ahead + STEP).step_by(CACHE_LINE).for_each(for_read);
        copy.extend_from_slice(step);
    }
    copy
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_is_equal_and_has_no_spare_room() {
        for length in [0, 1, 1023, 1024, 1025, 102_400] {
            let bytes: Vec<u8> = (0..length).map(|at| (at % 251) as u8).collect();
            let copy = super::copy(&bytes);
            assert_eq!((copy.capacity(), copy), (length, bytes));
        }
    }
}
