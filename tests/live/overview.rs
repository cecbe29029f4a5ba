//! The whole cluster at a glance, and its audit.

use serde_json::json;

use crate::case::*;
use crate::scene::*;
use crate::support::*;

#[test]
fn five_hangs_together_give_each_cause_once_and_a_healthy_cluster_none() {
    let plane = ControlPlane::start();
    let plugin = plane.plugin();
    let [shop, blog, mail, wiki, chat] =
        ["shop", "blog", "mail", "wiki", "chat"].map(|name| Scene::on(&plane, name));
    let operator = blog.operator(OperatorState::Running);
    let database = operator.hold(&blog.database("posts"));
    let (working_node, lost_node) = (wiki.node(), chat.node());
    let (claim, mount) = wiki.claim("pages");
    let user = working_node.run(with(pod(wiki.name, "server"), mount));
    let pod = lost_node.run(with(
        pod(chat.name, "relay"),
        json!({"spec": {"terminationGracePeriodSeconds": 1}}),
    ));

    for question in ["-A --stuck-after 0s", "-A --preflight --fail-on warning"] {
        let run = plugin.run(&format!("{question} -o json")).exits(0);
        assert_eq!(all_findings(&run.json()), [] as [String; 0], "{run}");
    }

    let held = shop.hold(&shop.config_map("settings"));
    let [owner, dependent] = ["release", "values"].map(|name| mail.config_map(name));
    mail.own(&owner, &dependent, json!({"apiVersion": "batch/v1"}));
    let audit = plugin.run("-A --preflight -o json").exits(1);
    let found = all_findings(&audit.json());
    for expected in [
        finding("controller-missing", &held),
        finding("owner-ref-unresolvable", &dependent),
    ] {
        assert!(found.contains(&expected), "no {expected}: {audit}");
    }

    blog.api
        .patch(&operator.deployment, json!({"spec": {"replicas": 0}}));
    eventually("the operator has stopped", || {
        blog.api
            .list("v1", "Pod", &operator.spec.namespace)
            .is_empty()
    });
    lost_node.lose();
    blog.delete(&database);
    mail.api.delete(&owner, Cascade::Foreground);
    wiki.delete(&claim);
    chat.delete(&pod);
    shop.delete_namespace();

    let run = plugin.run(&format!("-A {AT_ONCE} -o json")).exits(1);
    let causes = [
        finding("controller-down", &database),
        finding("controller-missing", &held),
        finding("in-use", &user),
        finding("node-unreachable", &pod),
        finding("owner-ref-unresolvable", &dependent),
    ];
    assert_eq!(all_findings(&run.json()), causes, "{run}");
    let mut topmost =
        [&shop.namespace, &database, &owner, &claim, &pod].map(|object| finding("stuck", object));
    topmost.sort();
    assert_eq!(run.states(), topmost, "{run}");
    let mut text = plugin.run(&format!("-A {AT_ONCE}")).exits(1);
    for cause in &causes {
        text = text.mentions(cause.split(' ').next().unwrap());
    }
    assert_read_only(&plugin);

    // All but the claim, whose Pod runs, can be freed. An unattended scale-up needs its target
    // named.
    plugin
        .run(&format!("-A {FORCE} --yes --ignore in-use"))
        .exits(1)
        .mentions("name the stuck object");
    plugin
        .run(&format!("{} {FORCE} --yes", target(&database)))
        .exits(0);
    let run = plugin.run(&format!("-A {AT_ONCE} -o json")).exits(1);
    assert_eq!(run.states(), [finding("stuck", &claim)], "{run}");
}
