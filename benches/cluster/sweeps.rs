//! Everyday questions, put to a full cluster.

use std::time::Duration;

use crate::floor::Baselines;
use crate::latency;
use crate::measure::{Cost, Job, interleaved};
use crate::population::{HOLD, Population};
use crate::settings::Settings;
use crate::support::ControlPlane;
use crate::table::Table;

const HELD: &str = "cm/held -n big";
const CHAIN: &str = "cm/root -n big";
const ROUND_TRIP: Duration = Duration::from_millis(100);

pub fn measure(settings: &Settings, table: &mut Table) {
    let plane = ControlPlane::start();
    let objects = settings.scaled(50_000);
    Population {
        crds: settings.scaled(200),
        namespaces: settings.scaled(50),
        payload: 2500,
    }
    .fill(&plane, objects);
    let (baselines, user) = (Baselines::new(&plane), plane.plugin_with_token());
    let time = || user.program("time");
    // The floor is uncompressed too.
    let ask =
        |question: &str| Job::plugin(settings, &format!("{question} --disable-compression"), HOLD);

    let jobs = [
        &ask(HELD),
        &ask(CHAIN),
        &baselines.floor(Some("big")),
        &baselines.kubectl_get("big"),
    ];
    let [held, chain, floor, kubectl] = interleaved(settings.rounds, jobs, time);
    let (_, requests) = ask(HELD).run_counted(&plane);
    table.add(
        "an object held by its own finalizer",
        "at most 30 requests",
        requests.to_string(),
        requests <= 30,
    );
    against_floor(table, "", 0.5, held, floor);
    against_floor(
        table,
        &format!(
            "a foreground chain in a namespace of {} objects",
            objects / 5
        ),
        1.2,
        chain,
        floor,
    );
    let gain = kubectl.seconds / chain.seconds;
    let measured = format!("{gain:.1} times (`kubectl get`: {:.2} s)", kubectl.seconds);
    table.add(
        "",
        "15 times faster than `kubectl get`",
        measured,
        gain >= 15.0,
    );

    let [doomed, floor] = interleaved(
        settings.rounds,
        [&ask("ns/doomed"), &baselines.floor(Some("doomed"))],
        time,
    );
    against_floor(table, "a stuck, nearly empty namespace", 1.4, doomed, floor);

    let [all, floor] = interleaved(settings.rounds, [&ask("-A"), &baselines.floor(None)], time);
    against_floor(
        table,
        &format!("`-A` on {objects} objects"),
        1.2,
        all,
        floor,
    );
    table.add(
        "",
        "at most 60 MB",
        format!("{:.0} MB", all.megabytes),
        all.megabytes <= 60.0,
    );

    let far = latency::relay(plane.url(), ROUND_TRIP);
    let ask_far = |question| ask(&format!("{question} --server {far}"));
    let [held, chain] = interleaved(settings.rounds, [&ask_far(HELD), &ask_far(CHAIN)], time);
    for (case, cost, most) in [("one held object", held, 15.0), ("the chain", chain, 30.0)] {
        let trips = cost.seconds / ROUND_TRIP.as_secs_f64();
        let (case, goal) = (
            format!("{ROUND_TRIP:?} away: {case}"),
            format!("at most {most} round trips' time"),
        );
        table.add(&case, &goal, format!("{trips:.1}"), trips <= most);
    }

    settings.pause_on(&plane);
}

pub fn against_floor(table: &mut Table, case: &str, most: f64, cost: Cost, floor: Cost) {
    let ratio = cost.seconds / floor.seconds;
    let measured = format!(
        "{ratio:.2} times ({:.3} s against {:.3} s)",
        cost.seconds, floor.seconds
    );
    table.add(
        case,
        &format!("at most {most} times the floor"),
        measured,
        ratio <= most,
    );
}
