//! Turns a graph of blocks into `if`, `block` and `loop`.
//!
//! The result follows the dominator tree. A block with one forward edge into it is written at that
//! edge. Any other block, and any block that a loop exits to, *follows* a construct that its
//! predecessors break out of: one around its immediate dominator, or around the outermost loop that
//! it exits. Followers of one block nest in reverse postorder, so each is visible from all that can
//! jump to it. A graph that is irreducible, or would nest too deep, becomes a flat dispatch loop
//! instead. Nothing here recurses.

mod tree;

use super::{Condition, End};
use tree::Tree;

/// The deepest that one function may nest, leaving room for its callers and callees.
const MAX_NESTING: usize = 128;

/// One step in writing out a function. Numbers are blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    /// The block's instructions.
    Code(u32),
    /// Opens an `if` for when the condition has the given value. `follower` comes after its end.
    If {
        condition: Condition,
        holds: bool,
        follower: Option<u32>,
    },
    Otherwise,
    /// Opens a block, which the given one follows.
    Block(u32),
    Loop {
        header: u32,
        follower: Option<u32>,
    },
    End,
    /// Leaves the construct that the block follows.
    Break(u32),
    /// Goes back to the loop's header.
    Continue(u32),
    /// Chooses the block that the dispatch loop runs next. The first is the entry.
    Choose(u32),
    /// Opens an `if` for when the block is the chosen one.
    IfChosen(u32),
}

pub fn structure(ends: &[End]) -> Vec<Piece> {
    let order = reverse_postorder(ends);
    if let Some(tree) = Tree::new(ends, &order)
        && let Some(pieces) = tree.pieces()
    {
        return pieces;
    }
    dispatch_loop(ends, &order)
}

/// How deep the constructs of `pieces` nest.
pub(super) fn nesting(pieces: &[Piece]) -> usize {
    let mut depth = 0;
    let mut deepest = 0;
    for piece in pieces {
        match piece {
            Piece::If { .. } | Piece::Block(_) | Piece::Loop { .. } | Piece::IfChosen(_) => {
                depth += 1
            }
            Piece::End => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// The blocks that the entry reaches, in an order in which only back edges go backwards.
pub(super) fn reverse_postorder(ends: &[End]) -> Vec<u32> {
    let mut seen = vec![false; ends.len()];
    seen[0] = true;
    let mut path = vec![0];
    let mut order = Vec::new();

    while let Some(&block) = path.last() {
        let targets = ends[block as usize].targets();
        if let Some(&unseen) = targets.iter().find(|&&target| !seen[target as usize]) {
            seen[unseen as usize] = true;
            path.push(unseen);
        } else {
            path.pop();
            order.push(block);
        }
    }

    order.reverse();
    order
}

/// Forward jumps are taken within one round, since the blocks are in reverse postorder.
fn dispatch_loop(ends: &[End], order: &[u32]) -> Vec<Piece> {
    let mut pieces = vec![Piece::Loop {
        header: 0,
        follower: None,
    }];
    for &block in order {
        pieces.extend([Piece::IfChosen(block), Piece::Code(block)]);
        match ends[block as usize] {
            End::Jump(target) => pieces.push(Piece::Choose(target)),
            End::Branch(condition, [taken, other]) => pieces.extend([
                Piece::If {
                    condition,
                    holds: true,
                    follower: None,
                },
                Piece::Choose(taken),
                Piece::Otherwise,
                Piece::Choose(other),
                Piece::End,
            ]),
            End::Leave => {}
        }
        pieces.push(Piece::End);
    }
    pieces.push(Piece::End);
    pieces
}

#[cfg(test)]
mod tests;
