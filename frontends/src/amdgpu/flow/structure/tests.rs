//! The structured form takes the same paths as its graph.

use super::*;
use fastrand::Rng;

const PATH_LENGTH: usize = 60;

fn branch(taken: u32, other: u32) -> End {
    End::Branch(Condition::Scc, [taken, other])
}

fn walk_graph(ends: &[End], mut choices: Rng) -> Vec<u32> {
    let next = |&block: &u32| match ends[block as usize] {
        End::Jump(target) => Some(target),
        End::Branch(_, targets) => Some(targets[usize::from(!choices.bool())]),
        End::Leave => None,
    };
    std::iter::successors(Some(0), next)
        .take(PATH_LENGTH)
        .collect()
}

fn opens(piece: Piece) -> bool {
    matches!(
        piece,
        Piece::If { .. } | Piece::IfChosen(_) | Piece::Block(_) | Piece::Loop { .. }
    )
}

/// The positions at which a construct's parts end.
#[derive(Clone, Copy, Default)]
struct Exits {
    otherwise: Option<usize>,
    end: usize,
}

impl Exits {
    fn of_first_arm(self) -> usize {
        self.otherwise.unwrap_or(self.end)
    }
}

fn walk_pieces(pieces: &[Piece], ends: &[End], mut choices: Rng) -> Vec<u32> {
    // For each piece the constructs around it, and for each construct its exits.
    let (mut around, mut open) = (Vec::new(), Vec::new());
    let mut exits = vec![Exits::default(); pieces.len()];
    for (at, &piece) in pieces.iter().enumerate() {
        around.push(open.clone());
        match piece {
            _ if opens(piece) => open.push(at),
            Piece::Otherwise => exits[open[open.len() - 1]].otherwise = Some(at),
            Piece::End => exits[open.pop().unwrap()].end = at,
            _ => {}
        }
    }

    let (mut path, mut at, mut chosen) = (Vec::new(), 0, 0);
    while path.len() < PATH_LENGTH
        && path
            .last()
            .is_none_or(|&block| ends[block as usize] != End::Leave)
    {
        let enclosing = |is_it: &dyn Fn(Piece) -> bool| {
            *around[at]
                .iter()
                .rfind(|&&open| is_it(pieces[open]))
                .unwrap()
        };
        match pieces[at] {
            Piece::Code(block) => path.push(block),
            Piece::Choose(block) => chosen = block,
            Piece::If { holds, .. } if choices.bool() != holds => at = exits[at].of_first_arm(),
            Piece::IfChosen(block) if block != chosen => at = exits[at].of_first_arm(),
            Piece::Otherwise => at = exits[enclosing(&opens)].end,
            Piece::End if matches!(pieces[enclosing(&opens)], Piece::Loop { .. }) => {
                at = enclosing(&opens)
            }
            Piece::Continue(block) => {
                at = enclosing(
                    &|piece| matches!(piece, Piece::Loop { header, .. } if header == block),
                )
            }
            Piece::Break(block) => {
                let precedes = |piece| match piece {
                    Piece::If { follower, .. } | Piece::Loop { follower, .. } => {
                        follower == Some(block)
                    }
                    _ => piece == Piece::Block(block),
                };
                at = exits[enclosing(&precedes)].end;
            }
            _ => {}
        }
        at += 1;
    }
    path
}

fn depth(pieces: &[Piece]) -> i32 {
    let depths = pieces.iter().scan(0, |depth, &piece| {
        *depth += i32::from(opens(piece)) - i32::from(piece == Piece::End);
        Some(*depth)
    });
    depths.max().unwrap()
}

fn is_dispatched(pieces: &[Piece]) -> bool {
    pieces.contains(&Piece::IfChosen(0))
}

#[test]
fn random_graphs_keep_their_paths() {
    let (mut random, mut dispatched) = (Rng::with_seed(1), 0);
    for _ in 0..5000 {
        let last = random.u32(1..14);
        let end = |block| {
            let from = if random.u8(..3) == 0 { 0 } else { block };
            let other = random.u32(from..=last);
            if other == block + 1 {
                End::Jump(other)
            } else {
                branch(other, block + 1)
            }
        };
        let mut ends: Vec<_> = (0..last).map(end).chain([End::Leave]).collect();
        // Some blocks do not fall through, where that leaves every block reachable.
        for block in (0..last as usize).filter(|_| random.bool()) {
            let shorter = End::Jump(ends[block].targets()[0]);
            let end = std::mem::replace(
                &mut ends[block],
                if block % 4 == 3 { End::Leave } else { shorter },
            );
            if reverse_postorder(&ends).len() < ends.len() {
                ends[block] = end;
            }
        }
        let pieces = structure(&ends);
        dispatched += u32::from(is_dispatched(&pieces));
        for seed in 0..8 {
            assert_eq!(
                walk_pieces(&pieces, &ends, Rng::with_seed(seed)),
                walk_graph(&ends, Rng::with_seed(seed)),
                "{ends:?}"
            );
        }
    }
    assert!((200..2500).contains(&dispatched), "{dispatched}");
}

#[test]
fn long_chains_stay_shallow() {
    const LAST: u32 = 60_000;
    let early_exits = |block: u32| branch(LAST, block + 1);
    let skips = |block: u32| {
        if block.is_multiple_of(2) {
            branch(block + 2, block + 1)
        } else {
            End::Jump(block + 1)
        }
    };
    let loops = |block: u32| branch(block, block + 1);
    let else_ifs = |block: u32| {
        if block.is_multiple_of(2) {
            branch(block + 2, block + 1)
        } else {
            End::Jump(LAST)
        }
    };
    for chain in [
        &early_exits as &dyn Fn(u32) -> End,
        &skips,
        &loops,
        &else_ifs,
    ] {
        let mut ends: Vec<_> = (0..LAST).map(chain).chain([End::Leave]).collect();
        ends[LAST as usize - 1] = End::Jump(LAST);
        let pieces = structure(&ends);
        assert!(depth(&pieces) <= 3 && !is_dispatched(&pieces));
    }
}

#[test]
fn deep_nests_become_a_dispatch_loop() {
    const LOOPS: u32 = 20_000;
    let end = |block| {
        if block < LOOPS {
            End::Jump(block + 1)
        } else {
            branch(2 * LOOPS - 1 - block, block + 1)
        }
    };
    let pieces = structure(
        &(0..2 * LOOPS)
            .map(end)
            .chain([End::Leave])
            .collect::<Vec<_>>(),
    );
    assert!(is_dispatched(&pieces) && depth(&pieces) == 3);
}
