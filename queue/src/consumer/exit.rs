//! The end of a consumer: it says why, and sees that nobody waits for the packets that will not run.

use super::Consumer;
use super::wait::HEARTBEAT_INTERVAL;
use crate::Cause;
use crate::command::{Command, title};
use crate::resident::Shared;
use crate::status::{Halt, State};
use std::sync::Arc;
use wavejit_runtime::aql::{Body, Packet};

impl Consumer<'_> {
    /// Closes the queue, and gives its halt, unless it ended at a STOP command.
    pub(super) fn exit(&self, ended: Result<(), Cause>) -> Option<Arc<Halt>> {
        let Shared { ring, settings, .. } = self.queue;

        // The halt comes first, so that whoever sees the state, or is woken by the closing, finds it.
        let halt = ended.err().map(|cause| self.halt(cause));
        self.set_state(State::Exited);

        // A producer may have reserved slots that it has yet to fill.
        let patience = settings.wait_timeout.max(HEARTBEAT_INTERVAL);
        for (index, words) in ring.close(self.index, patience) {
            if let Ok(packet) = Packet::decode(&words) {
                // A handle that names nothing has no waiters.
                let _ = self.abandon(&packet);
            }
            drop(ring.take_retained(index));
        }
        halt
    }

    /// Publishes why the queue ends at `self.index`. A queue that is stopped while idle has no packet there.
    fn halt(&self, cause: Cause) -> Arc<Halt> {
        let Shared {
            ring, agent, halt, ..
        } = self.queue;
        let packet = ring
            .peek(self.index)
            .and_then(|words| Packet::decode(&words).ok());
        let title = match &packet {
            Some(packet) => title(&packet.body, Some(agent)),
            None => String::new(),
        };

        let halt = halt.get_or_init(|| {
            Arc::new(Halt {
                index: self.index,
                title,
                cause,
            })
        });
        if packet.is_some() {
            ring.post_token(self.index);
        }
        Arc::clone(halt)
    }

    /// Wakes the host threads that wait for what `packet` would have signalled or posted.
    fn abandon(&self, packet: &Packet) -> Result<(), Cause> {
        let agent = &self.queue.agent;
        if let Ok(signal) = agent.signal(packet.completion) {
            signal.abandon();
        }

        if let Body::Agent { function, args, .. } = packet.body {
            match Command::decode(function, args)? {
                Command::SemPost { signal, .. } => agent.signal(signal)?.abandon(),
                Command::GroupPost { group, member, .. } => agent.group(group)?.abandon(member)?,
                _ => {}
            }
        }
        Ok(())
    }
}
