//! The attach/detach controller, and a lock on a claim.

use serde_json::json;

use crate::case::*;
use crate::scene::*;
use crate::support::*;

#[test]
fn an_attachment_goes_with_the_last_pod_that_uses_its_volume() {
    let scene = Scene::shared("quassia");
    let node = scene.node();
    let managed = json!({"volumes.kubernetes.io/controller-managed-attach-detach": "true"});
    scene
        .api
        .patch(&node.object, json!({"metadata": {"annotations": managed}}));
    let (_, mount) = scene.claim("data");
    let [first, last] =
        ["first", "last"].map(|name| node.run(with(pod(scene.name, name), mount.clone())));
    let (api_version, kind) = ("storage.k8s.io/v1", "VolumeAttachment");
    let attachment = eventually_some("the volume is being attached", || {
        let mut all = scene.api.list(api_version, kind, "").into_iter();
        all.find(|attachment| attachment["spec"]["nodeName"] == node.name())
    });
    let attachment = with(attachment, json!({"apiVersion": api_version, "kind": kind}));
    scene.api.set_status(&attachment, json!({"attached": true}));
    eventually("the Node lists the volume", || {
        !scene
            .field(&node.object, "/status/volumesAttached")
            .is_null()
    });

    let is_torn_down_with = |pod| {
        let run = Case::of(&scene, pod)
            .run("--teardown --yes -o json")
            .exits(0);
        let report = run.json();
        let mut impact = items(&report["fix"]["impact"]).iter();
        impact
            .any(|item| item["object"]["name"] == name_of(&attachment) && item["goes"] == "surely")
    };
    assert!(!is_torn_down_with(&first));
    assert_live(&scene.api, [&attachment]);
    assert!(is_torn_down_with(&last));
    assert!(scene.api.is_gone(&attachment));
}

#[test]
fn an_entry_of_ones_own_unlocks_a_claim_only_if_it_says_so() {
    let scene = Scene::shared("quillaja");
    let (claim, _) = scene.claim("data");
    scene
        .api
        .as_manager("kubectl-patch")
        .hold(&claim, &scene.finalizer);
    scene.delete(&claim);
    let case = Case::of(&scene, &claim);
    let folder = case.plugin.home().join(".config/kubectl-why-stuck");
    std::fs::create_dir_all(&folder).unwrap();
    let entry = format!(
        "[[finalizer]]\nnames = ['{}']\nproject = 'Shop'\nremoved_by = 'the team'\n\
         runs = 'cluster'\ncleans_up = 'a review'\nloses = 'no review'\nsource = 'wiki'\n",
        scene.finalizer
    );
    std::fs::write(folder.join("catalogue.toml"), &entry).unwrap();
    case.withstands("--force");
    std::fs::write(folder.join("catalogue.toml"), entry + "lock = false\n").unwrap();
    case.is_freed_at(Level::Force);
}
