//! Cache hints. They never read or fault, so any address will do.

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
