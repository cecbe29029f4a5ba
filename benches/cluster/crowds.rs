//! Very many stuck objects with one cause, side by side and in a chain.

use crate::measure::Job;
use crate::population::{HOLD, concurrently, create_held, stage_chain};
use crate::settings::Settings;
use crate::support::{Api, Cascade, ControlPlane, config_map};
use crate::table::Table;

const SCREEN_LINES: usize = 50;
/// Lists come in pages, so a few more requests for a hundred more objects are no request for each.
const OBJECTS_PER_FURTHER_REQUEST: usize = 100;

pub fn measure(settings: &Settings, table: &mut Table) {
    let plane = ControlPlane::start();
    let many = settings.scaled(10_000);
    let mut compare = |case: String, shape: &str, target: &str, stage: fn(&Api, &str, usize)| {
        let few = many / 10;
        let [(_, for_few), (cost, for_many)] = [few, many].map(|count| {
            let namespace = format!("{shape}-{count}");
            plane.api().create_namespace(&namespace);
            stage(&plane.api(), &namespace, count);
            Job::plugin(settings, &format!("{target} -n {namespace}"), HOLD).run_counted(&plane)
        });
        let measured = format!(
            "{for_many} requests in {:.1} s, against {for_few} for {few}",
            cost.seconds
        );
        let is_flat = for_many <= for_few + (many - few).div_ceil(OBJECTS_PER_FURTHER_REQUEST);
        table.add(&case, "no request for each object", measured, is_flat);
        table.add(
            "",
            "the text fits a screen",
            format!("{} lines", cost.lines),
            cost.lines <= SCREEN_LINES,
        );
    };
    compare(
        format!("{many} stuck objects with one cause"),
        "crowd",
        "",
        stage_crowd,
    );
    compare(
        format!("a chain {many} deep"),
        "chain",
        "cm/root",
        stage_chain,
    );
}

fn stage_crowd(api: &Api, namespace: &str, count: usize) {
    concurrently(0..count, |number| {
        api.delete(
            &create_held(api, config_map(namespace, &format!("held-{number}"))),
            Cascade::Background,
        );
    });
}
