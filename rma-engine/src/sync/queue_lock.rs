//! A first-come, first-served mutex made of fetch-add and swap, in which a waiter polls only its
//! own memory. (Compare-and-swap is broken in too many MPIs.)
//!
//! The mutex consists of one word and a ring of slots. The word's high half is the next ticket. Its low
//! half counts the tickets that are out, which means drawn and not yet released. The waiter for a ticket
//! and the holder before it each swap into that ticket's slot, so whichever comes second learns of the other.

/// What a slot holds before the waiter or the holder has come.
const EMPTY: i32 = 0;
/// What a slot holds when the holder came first.
const GRANTED: i32 = -1;
/// What a slot holds when a `try_lock` drew its ticket and gave up.
const ABANDONED: i32 = -2;
/// Adding this to the word draws a ticket: it adds 1 to each half.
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

/// The two halves of the mutex's word.
struct Tickets {
    next: u32,
    out: u32,
}

/// Adds `step` to the word, and returns what the word held before.
#[inline(always)]
fn fetch_add<C: Cells>(cells: &C, step: i64) -> Result<Tickets, C::Error> {
    let word = cells.add_to_word(step)?;
    Ok(Tickets {
        next: (word >> 32) as u32,
        out: word as u32,
    })
}

#[inline(always)]
pub fn lock<C: Cells>(cells: &C) -> Result<(), C::Error> {
    let before = fetch_add(cells, ONE_TICKET)?;
    let ticket = before.next;
    if before.out != 0 {
        cells.sleep(|me| Ok(cells.swap_slot(ticket, me)? != GRANTED))?;
        cells.swap_slot(ticket, EMPTY)?;
    }
    Ok(())
}

pub fn try_lock<C: Cells>(cells: &C) -> Result<bool, C::Error> {
    if fetch_add(cells, 0)?.out != 0 {
        return Ok(false);
    }
    let before = fetch_add(cells, ONE_TICKET)?;
    let ticket = before.next;
    if before.out != 0 {
        // Another rank drew a ticket in between. A ticket cannot be put back, so leave it to the holder.
        if cells.swap_slot(ticket, ABANDONED)? != GRANTED {
            return Ok(false);
        }
        cells.swap_slot(ticket, EMPTY)?;
    }
    Ok(true)
}

#[inline(always)]
pub fn unlock<C: Cells>(cells: &C) -> Result<(), C::Error> {
    loop {
        let before = fetch_add(cells, -1)?;
        let waiters = before.out - 1;
        if waiters == 0 {
            return Ok(());
        }
        let successor = before.next.wrapping_sub(waiters);
        match cells.swap_slot(successor, GRANTED)? {
            // The successor has not reached its slot yet, and will find the grant there.
            EMPTY => return Ok(()),
            // The next round releases that ticket too, in its owner's place.
            ABANDONED => cells.swap_slot(successor, EMPTY)?,
            waiter => return cells.wake(waiter),
        };
    }
}
