//! The board: which bytes the running workgroup has touched, and whether its waves conflict there.
//!
//! Waves take *turns*, each up to its next barrier. A word of the board stands for 64 bytes, and
//! remembers the turn in which it was last touched. So nothing is done to it when a turn or a
//! workgroup ends: the next access sees that it is out of date, and brings it up to date.

use wavejit_ir::AccessKind;

/// A mask of bytes for each [`AccessKind`], where an update stands for any atomic write.
pub type Masks = [u64; 3];

const READ: usize = AccessKind::Read as usize;
const WRITE: usize = AccessKind::Write as usize;
const UPDATE: usize = AccessKind::Update as usize;

/// The bytes among `masks` that an access of this kind conflicts with.
#[inline(always)]
pub fn conflicting(masks: &Masks, kind: AccessKind) -> u64 {
    match kind {
        AccessKind::Read => masks[WRITE] | masks[UPDATE],
        AccessKind::Write => masks[READ] | masks[WRITE] | masks[UPDATE],
        AccessKind::Update => masks[READ] | masks[WRITE],
    }
}

#[derive(Clone, Copy, Default)]
pub struct Word {
    turn: u32,
    /// Whose turn that was.
    wave: u32,
    /// What that wave has done, and no barrier has settled.
    own: Masks,
    /// The same of the other waves.
    others: Masks,
    /// What the workgroup has done since it started.
    pub all: Masks,
}

/// Which lane of the wave has touched a dword in this turn, and how. It is 0 if none has.
#[derive(Clone, Copy, Default)]
struct Owner {
    lane: u8,
    /// A bit for each [`AccessKind`].
    kinds: u8,
}

/// What an [`Owner`] has for its lane if several have touched the dword.
pub const SEVERAL_LANES: u8 = u8::MAX;
const DWORDS_PER_WORD: usize = 16;

/// What an access has found in one word.
pub struct Marked {
    /// Its bytes that another wave conflicts with.
    pub conflicts: u64,
    /// Its bytes that the wave had stored to already.
    pub rewritten: u64,
    /// The bytes that the workgroup had written before it.
    pub written: u64,
}

pub struct Board {
    pub words: Vec<Word>,
    /// For each dword, unless lanes run in lockstep.
    owners: Option<Vec<Owner>>,
    /// The words from here on stand for buffers, and those before for group memory.
    first_global: usize,
    /// Those of them that the workgroup has touched.
    pub touched: Vec<u32>,
    /// Whether a barrier settles the writes to group memory, and those to buffers.
    hands_over: [bool; 2],

    wave: u32,
    turn: u32,
    /// The first turn since the last barrier.
    round_start: u32,
    workgroup_start: u32,
}

impl Board {
    pub fn new(group_words: usize, is_lockstep: bool, hands_over: [bool; 2]) -> Self {
        let mut board = Self {
            words: Vec::new(),
            owners: (!is_lockstep).then(Vec::new),
            first_global: group_words,
            touched: Vec::new(),
            hands_over,
            wave: 0,
            turn: 1,
            round_start: 1,
            workgroup_start: 1,
        };
        board.grow_to(group_words);
        board
    }

    pub fn bytes(&self) -> u64 {
        let owners = self.owners.as_deref().map_or(0, size_of_val);
        (size_of_val(&self.words[..]) + owners) as u64
    }

    pub fn grow_to(&mut self, words: usize) {
        if words > self.words.len() {
            self.words.resize(words, Word::default());
            if let Some(owners) = &mut self.owners {
                owners.resize(words * DWORDS_PER_WORD, Owner::default());
            }
        }
    }

    /// Whether it can still tell turns apart.
    pub fn has_turns_left(&self) -> bool {
        self.turn < u32::MAX / 2
    }

    pub fn workgroup_start(&self) -> u32 {
        self.workgroup_start
    }

    pub fn start_workgroup(&mut self) {
        self.pass_barrier();
        self.workgroup_start = self.turn;
        self.touched.clear();
    }

    pub fn pass_barrier(&mut self) {
        self.turn += 1;
        self.round_start = self.turn;
    }

    #[inline(always)]
    pub fn turn_to(&mut self, wave: u32) {
        self.turn += u32::from(wave != self.wave);
        self.wave = wave;
    }

    #[inline(always)]
    fn bring_up_to_date(&mut self, index: usize) {
        let is_global = index >= self.first_global;
        let word = &mut self.words[index];

        if word.turn < self.workgroup_start {
            *word = Word::default();
            if is_global {
                self.touched.push(index as u32);
            }
        } else {
            if word.wave != self.wave {
                word.others = std::array::from_fn(|kind| word.others[kind] | word.own[kind]);
                word.own = [0; _];
            }
            if word.turn < self.round_start {
                (word.own[READ], word.others[READ]) = (0, 0);
                if self.hands_over[usize::from(is_global)] {
                    (word.own, word.others) = ([0; _], [0; _]);
                }
            }
        }
        (word.turn, word.wave) = (self.turn, self.wave);

        if let Some(owners) = &mut self.owners {
            owners[index * DWORDS_PER_WORD..][..DWORDS_PER_WORD].fill(Owner::default());
        }
    }

    /// Notes that the running wave touches the bytes that `bits` stands for in a word.
    #[inline(always)]
    pub fn mark(&mut self, index: usize, bits: u64, kind: AccessKind) -> Marked {
        if self.words[index].turn != self.turn {
            self.bring_up_to_date(index);
        }

        let word = &mut self.words[index];
        let marked = Marked {
            conflicts: bits & conflicting(&word.others, kind),
            rewritten: bits & word.own[WRITE],
            written: word.all[WRITE] | word.all[UPDATE],
        };
        word.own[kind as usize] |= bits;
        word.all[kind as usize] |= bits;
        marked
    }

    /// Where lanes do not run in lockstep, says whether one conflicts with another of its wave in
    /// some `dwords`, which count from the board's start and have just been marked.
    #[inline(always)]
    pub fn lanes_conflict(
        &mut self,
        dwords: std::ops::Range<usize>,
        kind: AccessKind,
        lane_of: impl Fn(usize) -> u8,
    ) -> bool {
        let Some(owners) = &mut self.owners else {
            return false;
        };
        let own_bit = 1 << kind as u8;
        let conflicting_bits = conflicting(&[1 << READ, 1 << WRITE, 1 << UPDATE], kind) as u8;

        let mut conflict = false;
        for (n, owner) in owners[dwords].iter_mut().enumerate() {
            let lane = lane_of(n);
            let is_alone = ((owner.kinds == 0) | (owner.lane == lane)) & (lane != SEVERAL_LANES);
            owner.lane = if is_alone { lane } else { SEVERAL_LANES };
            owner.kinds |= own_bit;
            conflict |= !is_alone & (owner.kinds & conflicting_bits != 0);
        }
        conflict
    }
}
