//! The addresses that x86-64 code refers to.
//!
//! An instruction names an address by a displacement, which is a signed distance of four bytes from the
//! end of the instruction. Code at a fixed place may also hold the address itself.

use super::{Reference, overlaps};
use crate::program::image::Code;
use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};
use std::ops::Range;

const DISPLACEMENT_BYTES: usize = 4;
/// An immediate operand of up to this many bytes may lie between a displacement and the instruction's end.
const LONGEST_IMMEDIATE: u64 = 4;
/// [`suspects`] rules out this many bytes of code at a time.
const BLOCK_BYTES: usize = 1024;

pub fn references(code: Code, has_absolute_addresses: bool) -> Vec<Reference> {
    let mut references = Vec::new();
    for instruction in Decoder::with_ip(64, code.bytes, code.address, DecoderOptions::NONE) {
        for operand in 0..instruction.op_count() {
            let to = match instruction.op_kind(operand) {
                OpKind::NearBranch64 => instruction.near_branch64(),
                OpKind::Memory
                    if instruction.is_ip_rel_memory_operand() || has_absolute_addresses =>
                {
                    instruction.memory_displacement64()
                }
                // Only a move counts. Other numbers, such as masks, equal an address by chance.
                OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64
                    if has_absolute_addresses && instruction.mnemonic() == Mnemonic::Mov =>
                {
                    instruction.immediate(operand)
                }
                _ => continue,
            };
            references.push(Reference {
                from: instruction.ip(),
                to,
            });
        }
    }
    references
}

/// The places in `code` whose four bytes, if read as a displacement or an address, lead to one of `targets`.
///
/// This decodes no instruction. Decoding all of NWChem would delay each start by half a second, and
/// this search takes a tenth of that time.
pub fn suspects(code: Code, targets: &[Range<u64>], has_absolute_addresses: bool) -> Vec<u64> {
    let clusters = clusters(targets);
    // The clusters are few, so they are the quicker test.
    let hits_target =
        |first, slack| overlaps(&clusters, first, slack) && overlaps(targets, first, slack);
    let mut suspects = Vec::new();
    for start in (0..code.bytes.len()).step_by(BLOCK_BYTES) {
        // Blocks overlap, so that a displacement that starts in a block lies wholly in that block.
        let end = code
            .bytes
            .len()
            .min(start + BLOCK_BYTES + DISPLACEMENT_BYTES - 1);
        let block = &code.bytes[start..end];
        let address = code.address + start as u64;
        let needs_search = has_absolute_addresses
            || clusters
                .iter()
                .any(|cluster| may_reach(block, address, cluster));
        if !needs_search {
            continue;
        }
        for (place, bytes) in (address..).zip(block.windows(DISPLACEMENT_BYTES)) {
            let value = i32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
            let displaced = (place + DISPLACEMENT_BYTES as u64).wrapping_add_signed(value.into());
            let absolute = value.cast_unsigned().into();
            if hits_target(displaced, LONGEST_IMMEDIATE)
                || (has_absolute_addresses && hits_target(absolute, 0))
            {
                suspects.push(place);
            }
        }
    }
    suspects
}

/// A few ranges that cover all of `targets`. Targets that lie close together share a range.
fn clusters(targets: &[Range<u64>]) -> Vec<Range<u64>> {
    const LARGEST_GAP: u64 = 64 << 10;
    let groups = targets.chunk_by(|one, next| next.start.saturating_sub(one.end) <= LARGEST_GAP);
    groups
        .map(|group| group[0].start..group[group.len() - 1].end)
        .collect()
}

/// Whether some four bytes of `block`, if read as a displacement, lead into `cluster`. The block
/// starts at `address`.
fn may_reach(block: &[u8], address: u64, cluster: &Range<u64>) -> bool {
    // The sums below assume the longest instruction. A shorter one leads up to `LONGEST_IMMEDIATE`
    // bytes lower, so the cluster is widened by that much.
    let width = (cluster.end - cluster.start) as u32 + LONGEST_IMMEDIATE as u32;
    // A displacement may start at any byte, so the block is read once for each alignment.
    (0..block.len().min(DISPLACEMENT_BYTES)).any(|alignment| {
        let instruction_end = address + (alignment + DISPLACEMENT_BYTES) as u64 + LONGEST_IMMEDIATE;
        let mut end_from_cluster = instruction_end.wrapping_sub(cluster.start) as u32;
        let (displacements, _) = block[alignment..].as_chunks::<DISPLACEMENT_BYTES>();
        let mut is_inside = 0;
        // This loop has no branch, so that the compiler can use vector instructions.
        for bytes in displacements {
            let offset_in_cluster = u32::from_le_bytes(*bytes).wrapping_add(end_from_cluster);
            is_inside |= u32::from(offset_in_cluster < width);
            end_from_cluster = end_from_cluster.wrapping_add(DISPLACEMENT_BYTES as u32);
        }
        is_inside != 0
    })
}
