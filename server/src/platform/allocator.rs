//! jemalloc: its options, and what compaction asks of it.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use herdless_store::{Allocation, Slabs};
pub use tikv_jemallocator::Jemalloc;

/// - Freed pages go back to the system within a second, by a thread of jemalloc's, even if the server is idle.
/// - Huge pages spare a lookup most of its page-table walks. Nothing forks, so nothing is copied on write.
/// - Each thread keeps two freed blocks of each size up to 256 KB, for the next write of a large value.
/// - The size classes with the fewest places per slab get larger slabs, which need less bookkeeping.
pub const OPTIONS: &CStr =
    c"background_thread:true,max_background_threads:1,dirty_decay_ms:500,muzzy_decay_ms:0,\
    thp:always,tcache_max:262144,tcache_nslots_large:2,slab_sizes:1024-1024:4|2048-2048:4|4096-4096:4";

const MIN_BYTES_FOR_HUGE_PAGES: u64 = 128 << 20;

static IS_GLOBAL: AtomicBool = AtomicBool::new(false);
static STAYS_SMALL: AtomicBool = AtomicBool::new(false);

/// Turns compaction on.
///
/// # Safety
///
/// [`Jemalloc`] must be the global allocator.
pub unsafe fn enable_compaction() {
    IS_GLOBAL.store(true, Relaxed);
}

/// Does without huge pages if the server is to stay small, since they round its memory up by some 10 MB.
pub fn suit_to(max_memory: u64) {
    STAYS_SMALL.store((1..MIN_BYTES_FOR_HUGE_PAGES).contains(&max_memory), Relaxed);
    refuse_huge_pages(STAYS_SMALL.load(Relaxed));
}

/// zstd uses the C library's allocator, and glibc would keep the megabytes that training a dictionary takes.
pub fn return_large_c_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes two numbers, and glibc locks what it changes.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10)
    };
}

/// Likewise while it is small and `compresses`: the kernel would refill the parts of them that this has freed.
pub(crate) fn suit_to_compression(compresses: bool, used_bytes: u64) {
    if IS_GLOBAL.load(Relaxed) {
        refuse_huge_pages(STAYS_SMALL.load(Relaxed) || compresses && used_bytes < MIN_BYTES_FOR_HUGE_PAGES);
    }
}

fn refuse_huge_pages(refuses: bool) {
    static REFUSES: AtomicBool = AtomicBool::new(false);
    if REFUSES.swap(refuses, Relaxed) != refuses {
        #[cfg(target_os = "linux")]
        if let Err(error) = rustix::thread::disable_transparent_huge_pages(refuses) {
            tracing::warn!(%error, "cannot turn huge pages off or on");
        }
    }
}

/// Gives freed pages back to the system now, and not within a second.
pub(crate) fn purge() {
    if IS_GLOBAL.load(Relaxed) {
        // SAFETY: this control neither reads nor writes. 4096 stands for all arenas.
        unsafe {
            tikv_jemalloc_sys::mallctl(c"arena.4096.purge".as_ptr(), null_mut(), null_mut(), null_mut(), 0)
        };
    }
}

pub(crate) fn slabs() -> Option<&'static dyn Slabs> {
    IS_GLOBAL.load(Relaxed).then_some(&JemallocSlabs)
}

struct JemallocSlabs;

/// Passes `input` to one of jemalloc's controls, which fills `output`. On an error, that stays as it is.
///
/// # Safety
///
/// Both must have the types and contents that the control documents.
unsafe fn control<I, O>(name: &CStr, input: &[I], output: &mut [O]) {
    let mut output_bytes = size_of_val(output);
    let input_start = input.as_ptr().cast_mut().cast();
    // SAFETY: the lengths are those of the slices, jemalloc only reads the input, and the caller vouches for the rest.
    unsafe {
        tikv_jemalloc_sys::mallctl(
            name.as_ptr(),
            output.as_mut_ptr().cast(),
            &mut output_bytes,
            input_start,
            size_of_val(input),
        )
    };
}

fn set_thread_cache(enabled: bool) {
    // SAFETY: this control takes a bool and gives the earlier one.
    unsafe { control(c"thread.tcache.enabled", &[enabled], &mut [false]) }
}

impl Slabs for JemallocSlabs {
    fn free_shares_of(&self, allocations: &[Allocation<'_>]) -> Vec<f32> {
        let mut slabs = vec![[0usize; 3]; allocations.len()];
        // SAFETY: an `Allocation` is a pointer to a live block of the global allocator, which `slabs` has checked is
        // jemalloc. This control takes such pointers, and gives three sizes for each: its slab's free places, places and bytes.
        unsafe { control(c"experimental.utilization.batch_query", allocations, &mut slabs) };
        slabs.iter().map(|[free, places, _]| *free as f32 / (*places).max(1) as f32).collect()
    }

    fn without_reuse(&self, work: &mut dyn FnMut()) {
        set_thread_cache(false);
        work();
        set_thread_cache(true);
    }
}
