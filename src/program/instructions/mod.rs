//! The addresses that machine code refers to, on x86-64 and on 64-bit Arm.

#![forbid(unsafe_code)]

mod arm;
mod x86;

use super::image::Code;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Machine {
    /// The code of an executable that is not position-independent also holds absolute addresses.
    X86 {
        has_absolute_addresses: bool,
    },
    Arm,
}

/// The instruction at `from` calls, jumps to, reads, writes or computes the address `to`.
#[derive(Debug, PartialEq, Eq)]
pub struct Reference {
    pub from: u64,
    pub to: u64,
}

impl Machine {
    /// The length of the short jump that `src/preload/jump.rs` writes over the start of a function.
    pub fn jump_bytes(self) -> u64 {
        match self {
            Machine::X86 { .. } => 5,
            Machine::Arm => 4,
        }
    }

    /// The two addresses at which a stub of the procedure linkage table may start, given that the
    /// stub's instruction at `address` reads the global offset table.
    pub fn stub_starts(self, address: u64) -> [u64; 2] {
        /// A stub may begin with an instruction that marks it as a target of indirect branches.
        const MARK_BYTES: u64 = 4;
        let start = match self {
            Machine::X86 { .. } => address,
            // An ADRP comes before the load.
            Machine::Arm => address - arm::INSTRUCTION_BYTES as u64,
        };
        [start, start - MARK_BYTES]
    }

    /// Decodes `code`, which must start at an instruction.
    pub fn references(self, code: Code) -> Vec<Reference> {
        match self {
            Machine::X86 {
                has_absolute_addresses,
            } => x86::references(code, has_absolute_addresses),
            Machine::Arm => arm::references(code),
        }
    }

    /// The places in `code` that may refer to one of `targets`, which ascend and do not overlap.
    ///
    /// No place that refers to a target is missed, but places that do not may be listed too.
    pub fn suspects(self, code: Code, targets: &[Range<u64>]) -> Vec<u64> {
        match self {
            Machine::X86 {
                has_absolute_addresses,
            } => x86::suspects(code, targets, has_absolute_addresses),
            Machine::Arm => arm::suspects(code, targets),
        }
    }
}

/// Whether one of `ranges`, which ascend, holds an address from `first` to `first + slack`.
fn overlaps(ranges: &[Range<u64>], first: u64, slack: u64) -> bool {
    let next = ranges.partition_point(|range| range.end <= first);
    ranges
        .get(next)
        .is_some_and(|range| range.start <= first + slack)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn targets(machine: Machine, address: u64, bytes: Vec<u8>) -> Vec<u64> {
        let code = Code {
            address,
            bytes: bytes.leak(),
        };
        let references = machine.references(code);
        for reference in &references {
            let target = reference.to..reference.to + 1;
            assert!(
                !machine.suspects(code, &[target]).is_empty(),
                "{reference:x?}"
            );
        }
        references.iter().map(|reference| reference.to).collect()
    }

    #[test]
    fn x86_calls_and_variables_are_found_at_any_alignment() {
        for padding in (0..8).chain(1010..1030) {
            let mut bytes = vec![0x90; padding];
            bytes.extend([0xe8, 0x00, 0xff, 0xff, 0xff]); // call .+5-0x100
            bytes.extend([0xc7, 0x05, 0x00, 0x00, 0x10, 0x00, 7, 0, 0, 0]); // movl $7, 0x100000(%rip)
            let machine = Machine::X86 {
                has_absolute_addresses: false,
            };
            let found = targets(machine, 0x5000 - padding as u64, bytes);
            assert_eq!(found, [0x4f05, 0x10500f]);
        }
    }

    #[test]
    fn x86_numbers_are_addresses_only_in_code_at_a_fixed_place() {
        let bytes = vec![0xbf, 0x40, 0x40, 0x40, 0x00]; // mov $0x404040, %edi
        for (has_absolute_addresses, expected) in [(true, &[0x404040][..]), (false, &[])] {
            let machine = Machine::X86 {
                has_absolute_addresses,
            };
            assert_eq!(targets(machine, 0x401000, bytes.clone()), expected);
        }
    }

    #[test]
    fn arm_pages_are_joined_to_their_offsets() {
        let words: [u32; 8] = [
            0x97ff_fffe, // bl .-8
            0xb000_0081, // adrp x1, .+0x11000
            0xb940_2420, // ldr w0, [x1, #36]
            0x3dc0_0821, // ldr q1, [x1, #32]
            0x9101_0021, // add x1, x1, #0x40
            0xf900_0420, // str x0, [x1, #8]
            0xaa02_03e1, // mov x1, x2
            0xf940_0020, // ldr x0, [x1]
        ];
        let bytes = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let found = targets(Machine::Arm, 0x1010, bytes);
        assert_eq!(found, [0x1008, 0x12024, 0x12020, 0x12040, 0x12048]);
    }
}
