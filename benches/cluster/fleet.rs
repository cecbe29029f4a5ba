//! Many contexts that are far away, some of which never answer. One control plane stands for all.

use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use serde_json::{Value, json};

use crate::latency;
use crate::measure::{Job, interleaved};
use crate::settings::Settings;
use crate::support::{Cascade, ControlPlane, config_map};
use crate::table::Table;

const ROUND_TRIP: Duration = Duration::from_millis(100);
/// The plugin's own limit for a read.
const TIMEOUT_SECONDS: f64 = 15.0;
const HOLD: &str = "retired.example/hold";

pub fn measure(settings: &Settings, table: &mut Table) {
    let plane = ControlPlane::start();
    let api = plane.api();
    let held = api.hold(&api.create(&config_map("default", "held")), HOLD);
    api.delete(&held, Cascade::Background);

    // The kernel accepts its connections, and nobody ever reads from them.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("https://{}", silent.local_addr().unwrap());
    let far = latency::relay(plane.url(), ROUND_TRIP);
    let user = plane.plugin_with_token();
    let path = user.home().join("kubeconfig");
    let mut config: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let trust = config["clusters"][0]["cluster"]["certificate-authority-data"].clone();
    let cluster = |name: &str, server: &str| json!({"name": name, "cluster": {"server": server, "certificate-authority-data": trust}});
    config["clusters"] = json!([cluster("far", &far), cluster("silent", &silent)]);
    let context = |name: String, cluster: &str| json!({"name": name, "context": {"cluster": cluster, "user": "test"}});
    let of_fleet = (0..50).map(|it| {
        context(
            format!("prod-{it:02}"),
            if it < 48 { "far" } else { "silent" },
        )
    });
    config["contexts"] = of_fleet
        .chain((0..100).map(|it| context(format!("more-{it}"), "far")))
        .collect();
    fs::write(&path, config.to_string()).unwrap();

    let ask = |contexts: &str| {
        Job::plugin(
            settings,
            &format!("-A --stuck-after=0s --contexts '{contexts}'"),
            HOLD,
        )
    };
    let jobs = [ask("prod-00"), ask("prod-*"), ask("*")];
    let [one, fifty, more] = interleaved(settings.rounds, jobs.each_ref(), || user.program("time"));
    table.add(
        "50 contexts, 100 ms away, of which 2 never answer",
        "twice the time of one, and one timeout",
        format!(
            "{:.1} s, against {:.1} s for one",
            fifty.seconds, one.seconds
        ),
        fifty.seconds <= 2.0 * one.seconds + TIMEOUT_SECONDS,
    );
    table.add(
        "150 contexts",
        "at most 1.5 times the memory of 50",
        format!(
            "{:.0} MB, against {:.0} MB",
            more.megabytes, fifty.megabytes
        ),
        more.megabytes <= 1.5 * fifty.megabytes,
    );
}
