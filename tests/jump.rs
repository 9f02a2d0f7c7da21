//! The patching of `ga-rs run`, on functions of this very program. `make test-arm` runs it for Arm.

#[path = "../src/preload/jump.rs"]
mod jump;

use jump::{Destination, Jump};
use std::hint::black_box;

#[inline(never)]
extern "C" fn sum(a: usize, b: usize) -> usize {
    a + b
}

#[inline(never)]
extern "C" fn product(a: usize, b: usize) -> usize {
    a * b
}

extern "C" fn digits(tens: usize, ones: usize) -> usize {
    10 * tens + ones
}

#[test]
fn a_patched_function_leads_to_its_destination_with_its_arguments() {
    type Function = extern "C" fn(usize, usize) -> usize;
    let call = |function: Function| black_box(function)(3, 4);
    assert_eq!([call(sum), call(product)], [7, 12]);

    let jump = |from: Function, first_argument| Jump {
        from: from as usize,
        to: Destination {
            function: digits as Function as usize,
            first_argument,
        },
    };
    // SAFETY: functions are aligned to 16 bytes, and only this thread calls these two.
    unsafe { jump::write(&[jump(sum, None), jump(product, Some(9))]) }.unwrap();
    assert_eq!([call(sum), call(product)], [34, 94]);
}
