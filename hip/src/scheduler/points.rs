//! What the program itself waits for or asks about. Once it has seen that reached, its later work cannot race with it.

use super::{Mark, STATE, poll, wait};
use crate::handles::lock;
use crate::races::order::Awaited;
use wavejit::races::Task;

/// The point after an operation.
#[derive(Clone)]
pub struct Point {
    pub mark: Mark,
    /// The operation's task, if races are being looked for.
    pub task: Option<Task>,
}

/// The ends of some streams, for a thread that will wait for them or ask about them.
pub struct Ends {
    pub(super) marks: Vec<Mark>,
    pub(super) awaited: Option<Awaited>,
}

impl Ends {
    /// Waits for them. The program's later work comes after them.
    pub fn wait(self) {
        self.marks.iter().copied().for_each(wait);
        self.observe();
    }

    /// Whether they have been reached. If so, the program's later work comes after them.
    pub fn poll(self) -> bool {
        let are_reached = self.marks.iter().copied().all(poll);
        if are_reached {
            self.observe();
        }
        are_reached
    }

    fn observe(self) {
        if let Some(awaited) = self.awaited
            && let Some(order) = &mut lock(&STATE).order
        {
            order.observe_ends(&awaited);
        }
    }
}

impl Point {
    /// Waits for it. The program's later work comes after it.
    pub fn wait(&self) {
        wait(self.mark);
        self.observe();
    }

    /// Whether it has been reached. If so, the program's later work comes after it.
    pub fn poll(&self) -> bool {
        let is_reached = poll(self.mark);
        if is_reached {
            self.observe();
        }
        is_reached
    }

    fn observe(&self) {
        if let Some(task) = &self.task
            && let Some(order) = &lock(&STATE).order
        {
            order.observe(task);
        }
    }
}
