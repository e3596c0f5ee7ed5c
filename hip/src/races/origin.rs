//! What a report says of an operation: what it is, its stream, and where the program asked for it.

use crate::call_site::CallSite;
use crate::report::place_json;
use serde_json::{Value, json};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The call that this thread is in, if a report may need it. Which of HIP's functions it is, a report does not say.
pub fn call_site() -> Option<CallSite> {
    super::is_wanted().then(|| CallSite::here("a call"))
}

/// What tells a stream from the others.
pub enum StreamName {
    Default,
    /// A thread's own.
    PerThread {
        number: u64,
    },
    Made {
        number: u64,
        is_blocking: bool,
        made_at: Option<CallSite>,
    },
}

impl StreamName {
    /// Streams are numbered from 1, as they are made.
    fn next_number() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        NEXT.fetch_add(1, Relaxed)
    }

    pub fn per_thread() -> Self {
        let number = Self::next_number();
        Self::PerThread { number }
    }

    /// That of a stream which the program is making now.
    pub fn made(is_blocking: bool) -> Self {
        Self::Made {
            number: Self::next_number(),
            is_blocking,
            made_at: call_site(),
        }
    }

    fn json(&self) -> Value {
        match self {
            Self::Default => json!({"kind": "default", "number": 0}),
            Self::PerThread { number } => json!({"kind": "per_thread", "number": number}),
            Self::Made {
                number,
                is_blocking,
                made_at,
            } => {
                let kind = if *is_blocking {
                    "blocking"
                } else {
                    "non_blocking"
                };
                let mut json = json!({"kind": kind, "number": number});
                if let Some(site) = made_at {
                    json["made_at"] = place_json(site);
                }
                json
            }
        }
    }
}

impl fmt::Display for StreamName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("the default stream"),
            Self::PerThread { number } => write!(f, "stream {number} (a thread's own)"),
            Self::Made {
                number,
                is_blocking,
                made_at,
            } => {
                let kind = if *is_blocking { "" } else { "non-blocking " };
                write!(f, "{kind}stream {number}")?;
                match made_at.as_ref().and_then(CallSite::place) {
                    Some(place) => write!(f, " (made at {place})"),
                    None => Ok(()),
                }
            }
        }
    }
}

/// How an operation came to be submitted.
#[derive(Clone)]
pub struct Origin {
    pub stream: Arc<StreamName>,
    /// For a graph's node, that is the launch of the graph.
    pub called_at: CallSite,
    /// Where a graph's node was added or captured.
    pub node_added_at: Option<CallSite>,
    /// Whether the call is one that seems to wait, and on a GPU does not.
    pub seems_to_wait: bool,
}

/// What an operation is.
#[derive(Clone, Debug)]
pub enum Subject {
    Kernel(String),
    Copy,
    Fill,
    /// A stream's write of a value, or wait for one.
    Value,
    Free,
}

pub struct Label {
    pub subject: Subject,
    pub origin: Origin,
}

impl Label {
    pub fn json(&self) -> Value {
        let kind = match self.subject {
            Subject::Kernel(_) => "kernel",
            Subject::Copy => "copy",
            Subject::Fill => "fill",
            Subject::Value => "value",
            Subject::Free => "free",
        };
        let mut json = json!({
            "kind": kind,
            "stream": self.origin.stream.json(),
            "called_at": place_json(&self.origin.called_at),
        });
        if let Some(site) = &self.origin.node_added_at {
            json["node_added_at"] = place_json(site);
        }
        json
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Subject::Kernel(name) => write!(f, "kernel `{name}`")?,
            Subject::Copy => f.write_str("a copy")?,
            Subject::Fill => f.write_str("a fill")?,
            Subject::Value => f.write_str("a stream's operation on a value")?,
            Subject::Free => f.write_str("hipFreeAsync")?,
        }

        let at = |site: &CallSite| {
            site.place()
                .map_or(String::new(), |place| format!(" at {place}"))
        };
        let Origin {
            stream,
            called_at,
            node_added_at,
            ..
        } = &self.origin;
        if let Some(site) = node_added_at {
            write!(f, "{}, a node of the graph launched", at(site))?;
        }
        write!(f, "{} in {stream}", at(called_at))
    }
}
