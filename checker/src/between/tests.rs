use super::bytes::PAGE;
use super::*;
use std::ops::Range;
use wavejit_memory::Allocation;

const START: u64 = 1 << 40;
const NONE: [u64; 0] = [];

/// One buffer, and tasks that are known by their tickets.
struct Rig {
    tasks: Tasks<u64>,
    buffer: Arc<Allocation>,
}

impl Rig {
    fn new(pages: u64) -> Self {
        Self {
            tasks: Tasks::default(),
            buffer: Allocation::zeroed(pages * PAGE as u64).unwrap().into(),
        }
    }

    fn submit(&self, after: &[&Task]) -> Task {
        self.tasks.submit(after.iter().copied().cloned().collect())
    }

    fn touch(&self, uses: &[(Use, Range<u64>)], value: u8) -> Touches {
        let mut touches = Touches::default();
        for (how, range) in uses {
            if *how == Use::Write {
                self.buffer.fill(range.clone(), &[value]);
            }
            touches.add(*how, START, &self.buffer, range.clone());
        }
        touches
    }

    /// Runs a task that writes `value`. Gives the tickets of those that it races with.
    fn run_with(&self, task: &Task, uses: &[(Use, Range<u64>)], value: u8) -> Vec<u64> {
        let races = self
            .tasks
            .run(task, task.ticket, false, || self.touch(uses, value));
        let sides = races.iter().flat_map(|race| &race.sides);
        let tickets = sides.map(|side| *side.label);
        tickets.filter(|&ticket| ticket != task.ticket).collect()
    }

    fn run(&self, task: &Task, uses: &[(Use, Range<u64>)]) -> Vec<u64> {
        self.run_with(task, uses, task.ticket as u8 + 1)
    }
}

/// A task of a random program, and all the tasks that come before it as a mask.
struct Planned {
    task: Task,
    before: u32,
    how: Use,
    range: Range<u64>,
}

impl Planned {
    fn races_with(&self, other: &Self) -> bool {
        let is_after = |a: &Self, b: &Self| a.before >> b.task.ticket & 1 == 1;
        let meets = self.range.start < other.range.end && other.range.start < self.range.end;
        let conflicts = self.how != other.how || self.how == Use::Write;
        meets && conflicts && !is_after(self, other) && !is_after(other, self)
    }
}

#[test]
fn in_any_order_of_running_a_task_has_a_race_exactly_if_the_definition_says_so() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut racing, mut clean) = (0, 0);

    for _ in 0..200 {
        let rig = Rig::new(3);
        let mut plan: Vec<Planned> = Vec::new();
        let (mut ended, mut seen_by_host) = (0u32, 0u32);
        let mut has_raced = false;

        while ended.count_ones() < 12 {
            let is_ready =
                |it: &&Planned| ended >> it.task.ticket & 1 == 0 && it.before & !ended == 0;
            let ready: Vec<_> = plan.iter().filter(is_ready).collect();
            let has_ended = |it: &&Planned| ended >> it.task.ticket & 1 == 1;
            let done: Vec<_> = plan.iter().filter(has_ended).collect();
            let with_itself = |it: &Planned| it.before | 1 << it.task.ticket;

            match random.u8(..5) {
                0 | 1 if plan.len() < 12 => {
                    let after: Vec<_> = plan.iter().filter(|_| random.bool()).collect();
                    let start = random.u64(..3 * PAGE as u64);
                    let planned = Planned {
                        task: rig
                            .tasks
                            .submit(after.iter().map(|it| it.task.clone()).collect()),
                        before: after
                            .iter()
                            .fold(seen_by_host, |all, it| all | with_itself(it)),
                        how: [Use::Read, Use::Write, Use::AtomicWrite][random.usize(..3)],
                        range: start..(start + random.u64(1..3000)).min(3 * PAGE as u64),
                    };
                    plan.push(planned);
                }
                2 if !done.is_empty() => {
                    let seen = done[random.usize(..done.len())];
                    rig.tasks.observe(&seen.task);
                    seen_by_host |= with_itself(seen);
                }
                3 | 4 if !ready.is_empty() => {
                    let next = ready[random.usize(..ready.len())];
                    let found = rig.run(&next.task, &[(next.how, next.range.clone())]);
                    assert!(
                        found
                            .iter()
                            .all(|&other| next.races_with(&plan[other as usize]))
                    );
                    assert_eq!(
                        found.is_empty(),
                        !done.iter().any(|other| next.races_with(other))
                    );
                    has_raced |= !found.is_empty();
                    ended |= 1 << next.task.ticket;
                }
                _ => {}
            }
        }
        *if has_raced { &mut racing } else { &mut clean } += 1;
    }
    assert!(racing > 20 && clean > 20, "{racing} and {clean}");
}

#[test]
fn a_flag_hands_over_and_a_counter_does_not() {
    const FLAG: Range<u64> = 0..4;
    const DATA: Range<u64> = 8..16;
    let cases: [(Use, &[Use], bool); 5] = [
        (Use::AtomicWrite, &[Use::AtomicRead], true),
        (Use::AtomicWrite, &[Use::AtomicRead, Use::AtomicWrite], true),
        (Use::Write, &[Use::AtomicRead], true),
        (Use::AtomicWrite, &[Use::AtomicWrite], false),
        (Use::Write, &[Use::AtomicRead, Use::AtomicWrite], false),
    ];

    for (set, seen, hands_over) in cases {
        let rig = Rig::new(1);
        let (producer, poller) = (rig.submit(&[]), rig.submit(&[]));
        let consumer = rig.submit(&[&poller]);
        rig.run(&producer, &[(Use::Write, DATA), (set, FLAG)]);
        rig.run(
            &poller,
            &Vec::from_iter(seen.iter().map(|&how| (how, FLAG))),
        );
        let races = rig.run(&consumer, &[(Use::Read, DATA)]);
        assert_eq!(races.is_empty(), hands_over, "{set:?}, {seen:?}");
    }
}

#[test]
fn a_kernel_that_is_still_waiting_may_have_passed_a_flag_on() {
    let rig = Rig::new(1);
    let [relay, producer, consumer, stranger] = [(); 4].map(|()| rig.submit(&[]));

    let races = rig.tasks.run(&relay, relay.ticket, true, || {
        rig.run(&producer, &[(Use::Write, 8..16), (Use::AtomicWrite, 0..4)]);
        assert_eq!(
            rig.run(&consumer, &[(Use::AtomicRead, 4..8), (Use::Read, 8..24)]),
            NONE
        );
        assert_eq!(rig.run(&stranger, &[(Use::Read, 8..16)]), [producer.ticket]);
        rig.touch(
            &[
                (Use::AtomicRead, 0..4),
                (Use::Write, 16..24),
                (Use::AtomicWrite, 4..8),
            ],
            9,
        )
    });
    assert!(races.is_empty());
}

#[test]
fn margins_that_two_streams_upload_alike_may_be_read_by_both() {
    // Each stream uploads and then reads. These are all the orders in which the first stream starts.
    for order in [[0, 1, 2, 3], [0, 2, 1, 3], [0, 2, 3, 1]] {
        for second_value in [7, 8] {
            let rig = Rig::new(1);
            let (left, right) = (rig.submit(&[]), rig.submit(&[]));
            let steps = [
                (left.clone(), Use::Write, 0..72, 7),
                (rig.submit(&[&left]), Use::Read, 0..72, 0),
                (right.clone(), Use::Write, 56..128, second_value),
                (rig.submit(&[&right]), Use::Read, 56..128, 0),
            ];
            let races = order.map(|index| {
                let (task, how, range, value) = steps[index].clone();
                rig.run_with(&task, &[(how, range)], value).len()
            });
            assert_eq!(races == [0; 4], second_value == 7, "{order:?}");
        }
    }
}

#[test]
fn a_new_buffer_at_an_old_address_has_no_history() {
    let mut rig = Rig::new(1);
    rig.run(&rig.submit(&[]), &[(Use::Write, 0..8)]);
    rig.buffer = Allocation::zeroed(8).unwrap().into();
    let writer = rig.submit(&[]);
    assert_eq!(rig.run(&writer, &[(Use::Write, 0..8)]), NONE);
    assert_eq!(
        rig.run(&rig.submit(&[]), &[(Use::Free, 0..8)]),
        [writer.ticket]
    );
}

#[test]
fn a_long_program_keeps_little() {
    const ROUNDS: u64 = 5000;

    // The host waits for nothing, but each task supersedes the last of its stream.
    let rig = Rig::new(1);
    let mut ends = [rig.submit(&[]), rig.submit(&[])];
    ends.iter().for_each(|task| rig.tasks.pass(task));
    for round in 0..ROUNDS {
        let (end, start) = (&mut ends[round as usize % 2], round % 2 * 8);
        *end = rig.submit(&[end]);
        assert_eq!(
            rig.run_with(
                end,
                &[(Use::Write, start..start + 8), (Use::Read, 16..24)],
                1
            ),
            NONE
        );
    }
    assert_eq!(lock(&rig.tasks.history).entries(), 4);

    // Each task has a stream and a page of its own. The host waits for all but the first.
    let rig = Rig::new(ROUNDS);
    for round in 0..ROUNDS {
        let (task, start) = (rig.submit(&[]), round * PAGE as u64);
        rig.run_with(&task, &[(Use::Read, start..start + 8)], 0);
        if round > 0 {
            rig.tasks.observe(&task);
        }
    }
    assert_eq!(lock(&rig.tasks.timeline).chains(), 2);
    assert!(lock(&rig.tasks.history).entries() < 1100);
    assert_eq!(
        rig.run_with(&rig.submit(&[]), &[(Use::Write, 0..8)], 1),
        [0]
    );
}
