//! A first-come, first-served mutex made of fetch-add and swap, in which a waiter polls only its
//! own memory. (Compare-and-swap is broken in too many MPIs.)
//!
//! The mutex is one word, with the next ticket in its high half and the number of tickets out in its
//! low half, and a ring of slots. The waiter for a ticket and the holder before it each swap into
//! that ticket's slot, so whichever comes second knows of the other.

/// What a slot holds when the holder came first.
const GRANTED: i32 = -1;
/// What a slot holds when a `try_lock` drew its ticket and gave up.
const ABANDONED: i32 = -2;
const ONE_TICKET: i64 = (1 << 32) + 1;

/// The memory of one mutex, and the means to wake its waiters. It starts as all zeros.
pub trait Cells {
    type Error;
    /// Atomically adds to the mutex's word, and returns what it held.
    fn add_to_word(&self, step: i64) -> Result<i64, Self::Error>;
    /// Atomically replaces the slot of `ticket`. There are [`slots`] of them, used in a ring.
    fn swap_slot(&self, ticket: u32, value: i32) -> Result<i32, Self::Error>;
    /// Calls `announce` with a positive name for this waiter. If that returns true, waits for a
    /// [`wake`](Self::wake) of that name.
    fn sleep(
        &self,
        announce: impl FnOnce(i32) -> Result<bool, Self::Error>,
    ) -> Result<(), Self::Error>;
    fn wake(&self, waiter: i32) -> Result<(), Self::Error>;
}

/// The slots that a mutex needs. A rank has at most one live and one abandoned ticket.
pub fn slots(ranks: usize) -> usize {
    (2 * ranks).next_power_of_two()
}

/// The next ticket, and the number of tickets out.
fn split(word: i64) -> (u32, u32) {
    ((word >> 32) as u32, word as u32)
}

#[inline(always)]
pub fn lock<C: Cells>(cells: &C) -> Result<(), C::Error> {
    let (ticket, ahead) = split(cells.add_to_word(ONE_TICKET)?);
    if ahead != 0 {
        cells.sleep(|me| Ok(cells.swap_slot(ticket, me)? != GRANTED))?;
        cells.swap_slot(ticket, 0)?;
    }
    Ok(())
}

pub fn try_lock<C: Cells>(cells: &C) -> Result<bool, C::Error> {
    if split(cells.add_to_word(0)?).1 != 0 {
        return Ok(false);
    }
    let (ticket, ahead) = split(cells.add_to_word(ONE_TICKET)?);
    if ahead != 0 {
        if cells.swap_slot(ticket, ABANDONED)? != GRANTED {
            return Ok(false);
        }
        cells.swap_slot(ticket, 0)?;
    }
    Ok(true)
}

#[inline(always)]
pub fn unlock<C: Cells>(cells: &C) -> Result<(), C::Error> {
    loop {
        let (next, out) = split(cells.add_to_word(-1)?);
        if out == 1 {
            return Ok(());
        }
        let successor = next.wrapping_sub(out - 1);
        match cells.swap_slot(successor, GRANTED)? {
            0 => return Ok(()),
            // Release that ticket too, in its owner's place.
            ABANDONED => cells.swap_slot(successor, 0)?,
            waiter => return cells.wake(waiter),
        };
    }
}
