//! Reports a race between two operations, once for each pair of places in the program.

use super::origin::Label;
use crate::call_site::{CallSite, Place};
use crate::handles::lock;
use crate::settings::settings;
use crate::{allocations, report};
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::Mutex;
use wavejit::Location;
use wavejit::races::Race;

/// The two sides of a race, with each call as `describe` gives it. Which came first is left out.
fn key(race: &Race<Label>, describe: impl Fn(&CallSite) -> String) -> [String; 2] {
    let (labels, locations) = (race.labels(), race.locations());
    let mut sides = [0, 1].map(|side| {
        let Label { subject, origin } = labels[side];
        let call = describe(origin.node_added_at.as_ref().unwrap_or(&origin.called_at));
        format!(
            "{:?}",
            (subject, call, locations[side].map(Location::to_string))
        )
    });
    sides.sort();
    sides
}

fn is_new(race: &Race<Label>) -> bool {
    static SEEN: Mutex<BTreeSet<[String; 2]>> = Mutex::new(BTreeSet::new());

    // Finding a call's line reads the program's file, so a race in a loop is first told by its return addresses.
    let addresses = |site: &CallSite| format!("{:x?}", site.return_addresses());
    let by_addresses = key(race, addresses);
    if !lock(&SEEN).insert(by_addresses.clone()) {
        return false;
    }

    // Without line tables, the place of a call may be in a wrapper that serves many.
    let by_lines = key(race, |site| match site.place() {
        Some(line @ Place::Line { .. }) => line.to_string(),
        _ => addresses(site),
    });
    by_lines == by_addresses || lock(&SEEN).insert(by_lines)
}

pub fn race(mut race: Race<Label>) {
    let checks = settings()
        .ok()
        .and_then(|settings| settings.checks.as_ref());
    if checks.is_some_and(|checks| race.is_suppressed(checks)) || !is_new(&race) {
        return;
    }

    let mut json: Value = serde_json::from_str(&race.to_json()).unwrap_or_default();
    let [later, earlier] = race.labels();
    json["operation"] = later.json();
    json["earlier"]["operation"] = earlier.json();
    let seemed_to_wait = earlier.origin.seems_to_wait;

    if let Some(history) = allocations::history(race.address()) {
        let offset = race.address() - history.allocation.start;
        race.add_note(format!(
            "that is offset {offset} of {}",
            report::describe(&history)
        ));
        json["offset"] = offset.into();
        json["earlier"]["offset"] = offset.into();
        json["allocation"] = report::allocation_json(&history);
    }
    if seemed_to_wait {
        race.add_note(
            "hipMemset of device memory, and hipMemcpy within it, may return before they are done",
        );
    }

    report::record(json);
    report::print(&race.render());
}
