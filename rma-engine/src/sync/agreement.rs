//! The one way in which the members of a collective agree on an error.

/// A cause, and the first member that found it.
pub type Fault = (usize, String);

/// Members, numbered from 0, that can reduce and broadcast. Every method but `me` is collective.
pub trait Agree {
    fn me(&self) -> usize;
    fn minimum(&mut self, mine: i32) -> i32;
    fn broadcast(&mut self, root: usize, data: &mut [u8]);

    /// The first member that has something to say, and what it says.
    fn first(&mut self, mine: Option<Vec<u8>>) -> Option<(usize, Vec<u8>)> {
        let first = self.minimum(mine.as_ref().map_or(i32::MAX, |_| self.me() as i32));
        let first = (first != i32::MAX).then_some(first as usize)?;
        let mut data = mine.unwrap_or_default();
        let mut len = data.len().to_ne_bytes();
        self.broadcast(first, &mut len);
        data.resize(usize::from_ne_bytes(len), 0);
        self.broadcast(first, &mut data);
        Some((first, data))
    }

    /// Gives every member the first fault, if there is one.
    fn agree<T>(&mut self, outcome: Result<T, String>) -> Result<T, Fault> {
        match self.first(outcome.as_ref().err().map(|cause| cause.clone().into())) {
            Some((member, cause)) => Err((member, String::from_utf8_lossy(&cause).into())),
            None => outcome.map_err(|cause| (self.me(), cause)),
        }
    }
}
