//! The built-in commands: agent dispatch packets whose function is an opcode and whose arguments are a descriptor.

use crate::tensor::{Tensor, TensorWords};
use crate::{Agent, Cause};
use std::time::Duration;
use wavejit_runtime::aql::{Body, KernelDispatch, NO_SIGNAL, join, split};

// The opcodes of the control commands. Those of the tensor commands are the numbers of [`Tensor`].
const NOP: u16 = 0;
const DELAY: u16 = 1;
const STOP: u16 = 2;
const WRITE_WORD: u16 = 3;
const COPY: u16 = 4;
const SEM_POST: u16 = 5;
const SEM_WAIT: u16 = 6;
const GROUP_POST: u16 = 7;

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
        words: TensorWords,
    },
}

impl From<Command> for Body {
    fn from(command: Command) -> Self {
        let (function, args) = match command {
            Command::Nop => (NOP, [0; 4]),
            Command::Delay(time) => {
                let nanoseconds = time.as_nanos().try_into().unwrap_or(u64::MAX);
                (DELAY, [nanoseconds, 0, 0, 0])
            }
            Command::Stop => (STOP, [0; 4]),
            Command::WriteWord {
                address,
                value,
                size,
            } => (WRITE_WORD, [address, value, size, 0]),
            Command::Copy { to, from, bytes } => (COPY, [to, from, bytes, 0]),
            Command::SemPost { signal, amount } => (SEM_POST, [signal, amount as u64, 0, 0]),
            Command::SemWait { signal, value } => (SEM_WAIT, [signal, value as u64, 0, 0]),
            Command::GroupPost {
                group,
                member,
                sequence,
            } => (GROUP_POST, [group, member, sequence, 0]),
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
            NOP => Self::Nop,
            DELAY => Self::Delay(Duration::from_nanos(a)),
            STOP => Self::Stop,
            WRITE_WORD => Self::WriteWord {
                address: a,
                value: b,
                size: c,
            },
            COPY => Self::Copy {
                to: a,
                from: b,
                bytes: c,
            },
            SEM_POST => Self::SemPost {
                signal: a,
                amount: b as i64,
            },
            SEM_WAIT => Self::SemWait {
                signal: a,
                value: b as i64,
            },
            GROUP_POST => Self::GroupPost {
                group: a,
                member: b,
                sequence: c,
            },
            _ => {
                let Some(tensor) = Tensor::of(opcode) else {
                    return Err(Cause::Refused(format!("there is no opcode {opcode}")));
                };
                let [[w0, w1], [w2, w3], [w4, w5]] = [b, c, d].map(split);
                Self::Tensor {
                    tensor,
                    block: a,
                    words: [w0, w1, w2, w3, w4, w5],
                }
            }
        })
    }

    fn operands(self) -> String {
        match self {
            Self::Nop | Self::Stop => String::new(),
            Self::Delay(time) => format!("{time:?}"),
            Self::WriteWord {
                address,
                value,
                size,
            } => format!("{value:#x} in {size} bytes at {address:#x}"),
            Self::Copy { to, from, bytes } => format!("{bytes} bytes from {from:#x} to {to:#x}"),
            Self::SemPost { signal, amount } => format!("signal {signal:#x} += {amount}"),
            Self::SemWait { signal, value } => format!("signal {signal:#x} >= {value}"),
            Self::GroupPost {
                group,
                member,
                sequence,
            } => format!("member {member} of group {group:#x} at {sequence}"),
            Self::Tensor {
                tensor,
                block,
                words,
            } => format!("{}, block at {block:#x}", tensor.describe(words)),
        }
    }
}

fn opcode_name(opcode: u16) -> Option<&'static str> {
    Some(match opcode {
        NOP => "NOP",
        DELAY => "DELAY",
        STOP => "STOP",
        WRITE_WORD => "WRITE_WORD",
        COPY => "COPY",
        SEM_POST => "SEM_POST",
        SEM_WAIT => "SEM_WAIT",
        GROUP_POST => "GROUP_POST",
        _ => Tensor::of(opcode)?.name(),
    })
}

/// What messages and timelines call a packet. With an `agent`, a dispatch is called after its kernel.
pub fn title(body: &Body, agent: Option<&Agent>) -> String {
    match *body {
        Body::Dispatch(KernelDispatch { kernel_object, .. }) => {
            if let Some(agent) = agent
                && let Ok((executable, _)) = agent.kernel(kernel_object)
            {
                format!("kernel `{}`", executable.kernel().name)
            } else {
                "kernel dispatch".into()
            }
        }
        Body::BarrierAnd(_) => "barrier-AND".into(),
        Body::BarrierOr(_) => "barrier-OR".into(),
        Body::Agent { function, .. } => opcode_name(function).unwrap_or("agent dispatch").into(),
    }
}

/// A packet's operands, in words.
pub fn operands(body: &Body) -> String {
    match *body {
        Body::Dispatch(dispatch) => {
            let dimensions = usize::from(dispatch.dimensions);
            let grid = &dispatch.grid[..dimensions];
            let workgroup = &dispatch.workgroup[..dimensions];
            let kernarg = dispatch.kernarg;
            format!("grid {grid:?}, workgroup {workgroup:?}, arguments at {kernarg:#x}")
        }
        Body::BarrierAnd(handles) | Body::BarrierOr(handles) => {
            let signals: Vec<_> = handles
                .into_iter()
                .filter(|&handle| handle != NO_SIGNAL)
                .map(|handle| format!("signal {handle:#x}"))
                .collect();
            signals.join(", ")
        }
        Body::Agent { function, args, .. } => match Command::decode(function, args) {
            Ok(command) => command.operands(),
            Err(_) => format!("opcode {function}"),
        },
    }
}
