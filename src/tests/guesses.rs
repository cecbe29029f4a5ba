//! A teardown counts on no controller to delete what only carries its object's mark.

use super::builder::*;

fn stages(cluster: &Cluster, arguments: &str) -> Vec<String> {
    cluster
        .run(&format!("--teardown --dry-run=client {arguments}"))
        .stages()
}

#[test]
fn an_object_that_only_may_go_keeps_its_controller() {
    let maker = widget("maker");
    let cluster = cluster![
        operator(),
        widget("made")
            .within("other")
            .labelled("made-for", maker.uid()),
        maker
    ];
    assert_eq!(
        stages(&cluster, "ns/shop ns/acme-system"),
        ["1 delete Widget/maker", "2 delete Namespace/shop"]
    );
}

#[test]
fn a_clean_up_is_not_left_for_a_mark_to_begin() {
    let maker = widget("maker");
    let cluster = cluster![
        operator(),
        widget("made")
            .within("other")
            .labelled("made-for", maker.uid()),
        maker
    ];
    let stages = stages(&cluster, "ns/shop ns/other ns/acme-system");
    assert!(
        stages.contains(&"1 delete Widget/made".to_owned()),
        "{stages:?}"
    );
}
