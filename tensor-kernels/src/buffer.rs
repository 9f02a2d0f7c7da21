//! Scratch memory that starts on a cache line.

/// Room for elements of any type, which grows as needed.
#[derive(Default)]
pub struct Buffer(Vec<CacheLine>);

#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "reached through pointers")] [u8; 64]);

impl Buffer {
    /// Makes room for `bytes`, which must be written before they are read. If the buffer grows, its
    /// contents are lost.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> *mut u8 {
        self.0.reserve_exact(bytes.div_ceil(size_of::<CacheLine>()));
        self.start()
    }

    /// The first byte of the room.
    #[inline]
    pub fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}
