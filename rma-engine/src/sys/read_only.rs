//! Memory that a network card cannot send from.
//!
//! UCX registers a buffer for writing even to send it, which Linux refuses for a constant or a
//! read-only mapping. The transfer then fails, in our own UCX and in MPI's alike.

use super::cards;
use std::sync::LazyLock;

/// Whether the `bytes` bytes at `start` must be copied before they are sent. That is so if this machine
/// has a card, and the bytes are read-only.
///
/// # Safety
/// The bytes are valid for reading.
pub unsafe fn needs_copy_to_send(start: usize, bytes: usize) -> bool {
    static HAS_CARD: LazyLock<bool> = LazyLock::new(cards::any);
    // SAFETY: the first aligned word at or after `start` ends within the first eight bytes.
    *HAS_CARD && bytes >= 8 && unsafe { is_read_only(start.next_multiple_of(4)) }
}

/// Asks Linux to add 0 to a word, atomically. That changes nothing, and fails if the word is read-only.
///
/// # Safety
/// `word` is the address of four aligned bytes that are valid for reading.
unsafe fn is_read_only(word: usize) -> bool {
    let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
    let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word keeps its value, and no thread waits on it.
    unsafe { libc::syscall(libc::SYS_futex, word, operation, 0, 0_usize, word, add_zero) < 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_is_read_only_and_a_variable_keeps_its_value() {
        static CONSTANT: u32 = 7;
        let mut variable = 7_u32;
        // SAFETY: both are aligned words.
        unsafe {
            assert!(is_read_only((&raw const CONSTANT).addr()));
            assert!(!is_read_only((&raw mut variable).expose_provenance()));
        }
        assert_eq!(std::hint::black_box(variable), 7);
    }
}
