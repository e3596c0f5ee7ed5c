//! The built-in commands: agent dispatch packets whose function is an opcode and whose arguments are a descriptor.

use crate::tensor::Tensor;
use crate::{Agent, Cause};
use std::time::Duration;
use wavejit_runtime::aql::{Body, join, split};

/// The control commands' names, by opcode.
const NAMES: [&str; 8] = [
    "NOP",
    "DELAY",
    "STOP",
    "WRITE_WORD",
    "COPY",
    "SEM_POST",
    "SEM_WAIT",
    "GROUP_POST",
];

/// A decoded descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "`docs/queues.md` defines each")]
pub enum Command {
    Nop,
    Delay(Duration),
    Stop,
    WriteWord {
        address: u64,
        value: u64,
        size: u64,
    },
    Copy {
        to: u64,
        from: u64,
        bytes: u64,
    },
    SemPost {
        signal: u64,
        amount: i64,
    },
    SemWait {
        signal: u64,
        value: i64,
    },
    GroupPost {
        group: u64,
        member: u64,
        sequence: u64,
    },
    Tensor {
        tensor: Tensor,
        block: u64,
        words: [u32; 6],
    },
}

impl From<Command> for Body {
    fn from(command: Command) -> Self {
        let (function, args) = match command {
            Command::Nop => (0, [0; 4]),
            Command::Delay(time) => (1, [time.as_nanos().try_into().unwrap_or(u64::MAX), 0, 0, 0]),
            Command::Stop => (2, [0; 4]),
            Command::WriteWord {
                address,
                value,
                size,
            } => (3, [address, value, size, 0]),
            Command::Copy { to, from, bytes } => (4, [to, from, bytes, 0]),
            Command::SemPost { signal, amount } => (5, [signal, amount as u64, 0, 0]),
            Command::SemWait { signal, value } => (6, [signal, value as u64, 0, 0]),
            Command::GroupPost {
                group,
                member,
                sequence,
            } => (7, [group, member, sequence, 0]),
            Command::Tensor {
                tensor,
                block,
                words: [a, b, c, d, e, f],
            } => (tensor as u16, [block, join(a, b), join(c, d), join(e, f)]),
        };
        Self::Agent {
            function,
            return_address: 0,
            args,
        }
    }
}

impl Command {
    pub(crate) fn decode(opcode: u16, [a, b, c, d]: [u64; 4]) -> Result<Self, Cause> {
        Ok(match opcode {
            0 => Self::Nop,
            1 => Self::Delay(Duration::from_nanos(a)),
            2 => Self::Stop,
            3 => Self::WriteWord {
                address: a,
                value: b,
                size: c,
            },
            4 => Self::Copy {
                to: a,
                from: b,
                bytes: c,
            },
            5 => Self::SemPost {
                signal: a,
                amount: b as i64,
            },
            6 => Self::SemWait {
                signal: a,
                value: b as i64,
            },
            7 => Self::GroupPost {
                group: a,
                member: b,
                sequence: c,
            },
            _ => {
                let tensor =
                    Tensor::of(opcode).ok_or_else(|| format!("there is no opcode {opcode}"))?;
                Self::Tensor {
                    tensor,
                    block: a,
                    words: std::array::from_fn(|n| split([b, c, d][n / 2])[n % 2]),
                }
            }
        })
    }
}

/// What messages and timelines call a packet. With an `agent`, a dispatch is called after its kernel.
pub fn title(body: &Body, agent: Option<&Agent>) -> String {
    match *body {
        Body::Dispatch(dispatch) => {
            match agent.and_then(|agent| agent.kernel(dispatch.kernel_object).ok()) {
                Some((executable, _)) => format!("kernel `{}`", executable.kernel().name),
                None => "kernel dispatch".into(),
            }
        }
        Body::BarrierAnd(_) => "barrier-AND".into(),
        Body::BarrierOr(_) => "barrier-OR".into(),
        Body::Agent { function, .. } => {
            let name = NAMES.get(usize::from(function)).copied();
            name.or_else(|| Tensor::of(function).map(Tensor::name))
                .unwrap_or("agent dispatch")
                .into()
        }
    }
}

/// A packet's operands, in words.
pub fn operands(body: &Body) -> String {
    match *body {
        Body::Dispatch(dispatch) => {
            let used = ..usize::from(dispatch.dimensions);
            let (grid, workgroup) = (&dispatch.grid[used], &dispatch.workgroup[used]);
            format!(
                "grid {grid:?}, workgroup {workgroup:?}, arguments at {:#x}",
                dispatch.kernarg
            )
        }
        Body::BarrierAnd(signals) | Body::BarrierOr(signals) => {
            let named = signals
                .iter()
                .filter(|&&handle| handle != 0)
                .map(|handle| format!("signal {handle:#x}"));
            named.collect::<Vec<_>>().join(", ")
        }
        Body::Agent { function, args, .. } => match Command::decode(function, args) {
            Ok(Command::Nop | Command::Stop) => String::new(),
            Ok(Command::Delay(time)) => format!("{time:?}"),
            Ok(Command::WriteWord {
                address,
                value,
                size,
            }) => {
                format!("{value:#x} in {size} bytes at {address:#x}")
            }
            Ok(Command::Copy { to, from, bytes }) => {
                format!("{bytes} bytes from {from:#x} to {to:#x}")
            }
            Ok(Command::SemPost { signal, amount }) => format!("signal {signal:#x} += {amount}"),
            Ok(Command::SemWait { signal, value }) => format!("signal {signal:#x} >= {value}"),
            Ok(Command::GroupPost {
                group,
                member,
                sequence,
            }) => {
                format!("member {member} of group {group:#x} at {sequence}")
            }
            Ok(Command::Tensor {
                tensor,
                block,
                words,
            }) => {
                format!("{}, block at {block:#x}", tensor.describe(words))
            }
            Err(_) => format!("opcode {function}"),
        },
    }
}
