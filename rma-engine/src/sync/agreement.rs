//! The one way in which the members of a collective agree on an error.
//!
//! The members find the first member that has an error, and that member broadcasts the error as JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The first member that found a fault, and the fault's cause.
pub type Fault = (usize, String);

/// Some bytes, and the member that they came from.
pub struct Contribution {
    pub member: usize,
    pub bytes: Vec<u8>,
}

/// Members, numbered from 0, that can reduce and broadcast. Every method but `me` is collective.
pub trait Agree {
    /// This rank's number among the members.
    fn me(&self) -> usize;
    /// The least of the members' values.
    fn minimum(&mut self, mine: i32) -> i32;
    /// Copies `data` from the member `root` to all members.
    fn broadcast(&mut self, root: usize, data: &mut [u8]);

    /// Gives every member the bytes of the first member that passes any.
    fn first(&mut self, mine: Option<Vec<u8>>) -> Option<Contribution> {
        const NOBODY: i32 = i32::MAX;
        let candidate = if mine.is_some() {
            self.me() as i32
        } else {
            NOBODY
        };
        let member = match self.minimum(candidate) {
            NOBODY => return None,
            member => member as usize,
        };
        let mut bytes = mine.unwrap_or_default();
        let mut len = bytes.len().to_ne_bytes();
        self.broadcast(member, &mut len);
        bytes.resize(usize::from_ne_bytes(len), 0);
        self.broadcast(member, &mut bytes);
        Some(Contribution { member, bytes })
    }

    /// This rank's value if no member has an error. Otherwise every member gets the number of the
    /// first member that has an error, and that error.
    fn agree_on<T, E: Serialize + DeserializeOwned>(
        &mut self,
        outcome: Result<T, E>,
    ) -> Result<T, (usize, E)> {
        let encode = |error| serde_json::to_vec(error).expect("plain data");
        match self.first(outcome.as_ref().err().map(encode)) {
            Some(Contribution { member, bytes }) => {
                let error = serde_json::from_slice(&bytes).expect("written just above");
                Err((member, error))
            }
            // No member has an error, so `outcome` is a value.
            None => outcome.map_err(|error| (self.me(), error)),
        }
    }

    /// [`agree_on`](Self::agree_on) for an error that is a text.
    fn agree<T>(&mut self, outcome: Result<T, String>) -> Result<T, Fault> {
        self.agree_on(outcome)
    }
}
