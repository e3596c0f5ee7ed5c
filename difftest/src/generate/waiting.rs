//! Loops that wait for later waves and workgroups. Their counts of rounds go into the digest, so a
//! wave that yields at another point shows.

use super::Generator;
use super::values::{Known, Spread};
use wavejit_ir::*;
use wavejit_memory::ArrayLayout;

/// A wait takes some hundreds of rounds, so only launches of up to this many lanes have one.
const MAX_WAITING_LANES: u64 = 400;
/// The bytes of a counter, and of the word after it through which a workgroup is told of it.
const COUNTER_BYTES: u32 = 8;

/// Makes `counter` atomic.
fn atomic(counter: Access, order: Order) -> Access {
    let scope = Scope::Device;
    Access {
        sync: Some(Sync { scope, order }),
        ..counter
    }
}

impl Generator {
    pub fn may_wait(&self) -> bool {
        let lanes = u64::from(ArrayLayout::lanes(&self.geometry));
        self.geometry.workgroup_total() * lanes <= MAX_WAITING_LANES
    }

    /// Waits until every wave of the launch has come here. So none may have returned.
    pub fn wait_for_all(&mut self) {
        let geometry = self.geometry;
        let waves_in = |index| {
            geometry
                .workgroup_at(index)
                .items()
                .div_ceil(geometry.wave_size)
        };
        let waves = (0..geometry.workgroup_total()).map(waves_in).sum();

        let counter = self.counter_in_buffer();
        self.count_wave(counter);
        if self.rng.bool() {
            self.spin(counter, waves, None);
        } else {
            self.spin_with_barriers(counter, waves);
        }
    }

    /// Waits for a few other waves to come here, but not for ever.
    pub fn wait_for_some(&mut self) {
        let counter = if self.rng.bool() {
            self.counter_in_buffer()
        } else {
            self.counter_in_group()
        };
        self.count_wave(counter);

        let (waves, max_rounds) = (self.rng.u32(2..6), self.rng.u32(60..200));
        self.spin(counter, waves, Some(max_rounds));
    }

    /// A word that starts as zero. An object for sums of integers is one that nothing else uses.
    fn counter_in_buffer(&mut self) -> Access {
        let position = self.new_buffer(Some(Cell::U32));
        self.need(self.objects.len() - 1, COUNTER_BYTES);
        let address = self.load_parameter(position);
        Access::at(Space::Global, Cell::U32, address)
    }

    fn counter_in_group(&mut self) -> Access {
        self.word_in_group(0)
    }

    fn word_in_group(&mut self, index: u64) -> Access {
        let array = self.array(Sharing::Group, Some(Cell::U32));
        self.need(array.object, COUNTER_BYTES);
        let index = self.b.constant(Type::U32, index);
        Access::element(Space::Array(array.id), Cell::U32, None, index, Type::U32)
    }

    fn test_u32(&mut self, op: Op, value: Value, constant: u32) -> Value {
        let constant = self.b.constant(Type::U32, constant.into());
        self.b.op(op, Type::U32, &[value, constant])
    }

    fn is_first(&mut self, query: Query) -> Value {
        let id = self.b.query(query);
        self.test_u32(Op::Eq, id, 0)
    }

    /// The first lane of each wave adds 1.
    fn count_wave(&mut self, counter: Access) {
        let is_first = self.is_first(Query::LaneId);
        self.b.begin_if(is_first);
        let one = self.b.constant(Type::U32, 1);
        self.new_place("atomic_add");
        let access = atomic(counter, Order::Release);
        self.b.atomic(access, AtomicOp::Apply(Op::Add), one, None);
        self.b.end();
    }

    /// Reads the counter in one of the ways in which programs do.
    fn poll(&mut self, counter: Access) -> Value {
        let order = self.pick(&[Order::Relaxed, Order::Acquire]);
        let access = atomic(counter, order);
        let zero = self.b.constant(Type::U32, 0);

        self.new_place("poll");
        match self.rng.u32(..4) {
            0 => self.b.atomic(access, AtomicOp::Apply(Op::Add), zero, None),
            1 => self
                .b
                .atomic(access, AtomicOp::CompareSwap, zero, Some(zero)),
            _ => self.b.load(access),
        }
    }

    /// Opens a loop, and gives its label and the variable that counts its rounds.
    fn begin_counting_loop(&mut self) -> (Label, Var) {
        let zero = self.b.constant(Type::U32, 0);
        let rounds = self.b.local_var(zero);
        let label = self.b.begin_loop();

        let (before, one) = (self.b.get(rounds), self.b.constant(Type::U32, 1));
        let after = self.b.op(Op::Add, Type::U32, &[before, one]);
        self.b.set(rounds, after);
        (label, rounds)
    }

    /// Ends such a loop with its test.
    fn end_counting_loop(&mut self, label: Label, rounds: Var, is_over: Value) {
        self.b.begin_if(is_over);
        self.b.break_to(label);
        self.b.end();
        self.b.end();

        let rounds = self.b.get(rounds);
        self.digest(Known::exact(rounds, Type::U32, Spread::Lane));
    }

    fn spin(&mut self, counter: Access, wanted: u32, max_rounds: Option<u32>) {
        let (label, rounds) = self.begin_counting_loop();
        let seen = self.poll(counter);
        let mut is_over = self.test_u32(Op::Ge, seen, wanted);

        if let Some(max_rounds) = max_rounds {
            let so_far = self.b.get(rounds);
            let gives_up = self.test_u32(Op::Ge, so_far, max_rounds);
            is_over = self.b.op(Op::Or, Type::Bool, &[is_over, gives_up]);
        }
        self.end_counting_loop(label, rounds, is_over);
    }

    /// The first wave polls, and tells the others between two barriers.
    fn spin_with_barriers(&mut self, counter: Access, wanted: u32) {
        let news = self.word_in_group(1);
        let barrier = if self.exec.is_some() {
            Barrier::Wait
        } else {
            Barrier::Whole
        };
        let (label, rounds) = self.begin_counting_loop();

        let polls = self.is_first(Query::WaveId);
        self.b.begin_if(polls);
        let seen = self.poll(counter);
        self.b.store(news, seen);
        self.b.end();

        self.place_barrier(barrier);
        let told = self.b.load(news);
        self.place_barrier(barrier);

        let is_over = self.test_u32(Op::Ge, told, wanted);
        self.end_counting_loop(label, rounds, is_over);
    }
}
