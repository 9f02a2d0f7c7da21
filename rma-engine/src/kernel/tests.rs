//! Every SIMD level of this processor against plain loops, at every short length, misaligned.

use super::*;
use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use num_complex::Complex;

/// Runs both walks over three rows, and compares all bytes with those that `model` leaves.
fn check(source: &[u8], scale: Option<Scale>, row: usize, model: impl Fn(&mut [u8], &[u8])) {
    let source = &source[..4 * row + 48];
    let stride = row + 16;
    let mut expected = source.to_vec();
    for index in 0..3 {
        model(
            &mut expected[index * stride..][..row],
            &source[(index + 1) * row..][..row],
        );
    }
    for kernels in Kernels::available() {
        for by_pairs in [false, true] {
            let mut buffer = [&[0], source].concat();
            let to = buffer[1..].as_mut_ptr();
            let from = source[row..].as_ptr();
            let rows = Rows {
                to,
                to_stride: stride as isize,
                from,
                from_stride: row as isize,
                row,
                rows: 3,
            };
            let to = &[0, 1, 2].map(|index| to as usize + index * stride);
            let from = &[0, 1, 2].map(|index| from as usize + index * row);
            let pairs = Pairs { to, from, row };
            // SAFETY: both buffers hold three rows.
            unsafe {
                match (scale, by_pairs) {
                    (None, false) => (kernels.copy_rows)(&rows),
                    (None, true) => (kernels.copy_pairs)(&pairs),
                    (Some(scale), false) => (kernels.add_rows)(&rows, &scale),
                    (Some(scale), true) => (kernels.add_pairs)(&pairs, &scale),
                }
            }
            assert_eq!(
                buffer[1..],
                expected,
                "{} {scale:?} row {row}",
                kernels.name
            );
        }
    }
}

fn check_add<T: Pod>(scale: Scale, value: impl Fn(i32) -> T, sum: impl Fn(T, T) -> T) {
    let source: Vec<T> = (0..400)
        .map(|index| value(index * 7919 % 1013 - 500))
        .collect();
    for len in 1..70 {
        check(
            bytemuck::cast_slice(&source),
            Some(scale),
            len * size_of::<T>(),
            |y, x| {
                for (y, x) in y.chunks_mut(size_of::<T>()).zip(x.chunks(size_of::<T>())) {
                    let total = sum(pod_read_unaligned(y), pod_read_unaligned(x));
                    y.copy_from_slice(bytes_of(&total));
                }
            },
        );
    }
}

#[test]
fn copies_move_exactly_their_rows() {
    let source: Vec<u8> = (0..5000_u32)
        .map(|index| (index * 31 % 251) as u8)
        .collect();
    for row in 1..1100 {
        check(&source, None, row, |to, from| to.copy_from_slice(from));
    }
}

#[test]
fn sums_have_the_bits_of_a_plain_loop() {
    check_add(
        Scale::I32(i32::MAX),
        |n| n,
        |y, x| y.wrapping_add(x.wrapping_mul(i32::MAX)),
    );
    check_add(Scale::I64(-3 << 40), i64::from, |y, x| y + (-3 << 40) * x);
    check_add(Scale::F32(0.3), |n| n as f32 / 7.0, |y, x| y + 0.3 * x);
    check_add(Scale::F64(0.3), |n| n as f64 / 7.0, |y, x| y + 0.3 * x);
    for im in [0.0, -1.7] {
        let a = Complex::new(0.3, im as f32);
        let b = Complex::new(0.3, im);
        check_add(
            Scale::C32(a),
            |n| Complex::new(n as f32 / 7.0, 1.1),
            |y, x| y + a * x,
        );
        check_add(
            Scale::C64(b),
            |n| Complex::new(n as f64 / 7.0, 1.1),
            |y, x| y + b * x,
        );
    }
}

#[test]
fn bounds_find_both_ends() {
    let addresses: Vec<usize> = (1..100)
        .map(|index| index * 37 % 101 + ((index % 2) << 63))
        .collect();
    let expected = (
        *addresses.iter().min().unwrap(),
        *addresses.iter().max().unwrap(),
    );
    for kernels in Kernels::available() {
        assert_eq!(kernels.bounds(&addresses), expected);
    }
}

#[test]
fn a_huge_row_is_copied_at_any_alignment() {
    const ROW: usize = (12 << 20) + 77;
    let from: Vec<u8> = (0..ROW + 3).map(|at| (at % 251) as u8).collect();
    for lead in [1, 30, 48] {
        let mut to = vec![255; ROW + 128];
        // SAFETY: both hold the row.
        unsafe { super::copy::copy_bytes(to[lead..].as_mut_ptr(), from[3..].as_ptr(), ROW) };
        let (row, after) = to[lead..].split_at(ROW);
        assert!(row == &from[3..] && to[..lead].iter().chain(after).all(|&byte| byte == 255));
    }
}
