//! Pods, their kubelets, and the Job controller's finalizer.

use super::builder::*;

const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

fn lost() -> Manifest {
    node("worker").silent()
}

#[test]
fn a_running_grace_period_is_an_answer_and_no_fault() {
    let slow = pod("web").set("/spec/terminationGracePeriodSeconds", DAY);
    let report = cluster![slow.deleted()].run("pod/web");
    assert_eq!((report.state(), report.exit_code()), ("terminating", 0));
    assert_eq!(report.causes(), ["grace-period-running Pod/web"]);
}

#[test]
fn past_the_deadline_a_ready_nodes_kubelet_is_not_finishing() {
    let cluster = cluster![pod("web").deleted()];
    assert_eq!(
        cluster.run("pod/web").causes(),
        ["kubelet-not-finishing Pod/web"]
    );
    assert_eq!(cluster.run("pod/web").levels(), ["manual"]);
    assert_eq!(
        cluster.forbidding("nodes").run("pod/web").causes(),
        ["kubelet-not-finishing Pod/web likely"]
    );
}

#[test]
fn an_unready_pod_on_an_unreadable_node_is_a_gap() {
    let report = cluster![pod("web").failing().deleted()]
        .forbidding("nodes")
        .run("pod/web");
    assert_eq!(report.causes(), NONE);
    assert!(report.has_gap("nodes"));
}

#[test]
fn a_node_is_silent_by_its_condition_its_lease_or_its_lack_of_a_status() {
    let heartbeat = lease("worker", "worker", HOUR).within("kube-node-lease");
    for silence in [lost(), heartbeat, node("worker").set("/status", json!({}))] {
        let report = cluster![silence, pod("web").deleted()].run("pod/web");
        assert_eq!(report.causes(), ["node-unreachable Pod/web"]);
        assert_eq!(report.levels(), ["force"]);
        assert_eq!(
            report.command(),
            "kubectl delete pod/web -n shop --force --grace-period=0"
        );
    }
}

#[test]
fn a_pod_that_must_not_run_twice_is_never_forced() {
    let set = object("apps/v1", "StatefulSet", "db");
    let cluster = cluster![
        lost(),
        pod("db-0").controlled_by(&set).deleted(),
        set,
        claim("data")
    ];
    let cluster = cluster.with(pod("web").mounting("data").deleted());
    assert_eq!(cluster.run("pod/db-0").levels(), ["manual"]);
    assert_eq!(cluster.run("pod/web").levels(), ["manual"]);
    let shared = cluster.with(claim("data").set("/spec/accessModes/0", "ReadWriteMany"));
    assert_eq!(shared.run("pod/web").levels(), ["force"]);
    assert_eq!(
        shared
            .forbidding("persistentvolumeclaims")
            .run("pod/web")
            .levels(),
        ["manual"]
    );
}

#[test]
fn no_kubelet_is_needed_for_a_pod_that_runs_nowhere_or_has_no_grace() {
    let pods = [
        pod("web").on_node(""),
        pod("web").on_node("removed"),
        pod("web").finished(),
        pod("web").set("/spec/terminationGracePeriodSeconds", 0),
    ];
    for pod in pods {
        assert_eq!(
            cluster![lost(), pod].preflight("pod/web").state(),
            "would-finish"
        );
    }
    assert_eq!(
        cluster![lost(), pod("web")].preflight("pod/web").state(),
        "would-hang"
    );
}

#[test]
fn deleting_the_silent_node_frees_its_pods() {
    assert_eq!(
        cluster![lost(), pod("web")]
            .preflight("node/worker pod/web")
            .exit_code(),
        0
    );
}

#[test]
fn from_1_26_the_out_of_service_taint_frees_a_pod() {
    let tainted = lost().push(
        "/spec/taints",
        json!({"key": "node.kubernetes.io/out-of-service"}),
    );
    let cluster = cluster![tainted, pod("web")];
    assert_eq!(
        cluster.clone().version(25).preflight("pod/web").state(),
        "would-hang"
    );
    assert_eq!(
        cluster.version(26).preflight("pod/web").state(),
        "would-finish"
    );
}

#[test]
fn the_kubelets_own_requests_meet_admission() {
    let requests = [
        (Verb::UpdateStatus, "UPDATE", "pods/status"),
        (Verb::DeleteAtOnce, "DELETE", "pods"),
    ];
    for (verb, operation, resource) in requests {
        let cluster = cluster![pod("web").deleted(), webhook("guard", operation, resource)];
        let report = cluster
            .refusing(verb, "pods", Refusal::webhook_is_down("guard"))
            .run("pod/web");
        assert_eq!(
            report.causes(),
            ["webhook-unreachable ValidatingWebhookConfiguration/guard"]
        );
    }
}

#[test]
fn the_job_controller_lets_go_of_its_own_pods_unless_another_manages_the_job() {
    let job = object("batch/v1", "Job", "run");
    let cluster = cluster![
        pod("run-1")
            .finished()
            .held_by(JOB_TRACKING)
            .controlled_by(&job),
        job.clone()
    ];
    assert_eq!(cluster.preflight("pod/run-1").state(), "would-finish");
    let managed = cluster.with(job.set("/spec/managedBy", "acme.example/batch"));
    assert_eq!(
        managed.preflight("pod/run-1").causes(),
        ["controller-missing Pod/run-1"]
    );
}

#[test]
fn from_1_31_the_job_controller_ignores_the_pods_of_other_owners() {
    let owner = custom("Pipeline", "run");
    let cluster = cluster![
        pod("run-1")
            .finished()
            .held_by(JOB_TRACKING)
            .controlled_by(&owner),
        owner
    ];
    assert_eq!(
        cluster.clone().version(30).preflight("pod/run-1").state(),
        "would-finish"
    );
    assert_eq!(
        cluster.version(31).preflight("pod/run-1").causes(),
        ["controller-missing Pod/run-1"]
    );
}

#[test]
fn the_taint_is_printed_as_kubectl_takes_it() {
    let report =
        cluster![lost(), pod("web").mounting("data").deleted(), claim("data")].run("pod/web");
    assert_eq!(
        report.command(),
        "kubectl taint node worker node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
    );
}

#[test]
fn the_pod_collectors_requests_meet_admission() {
    let requests = [
        (Verb::UpdateStatus, "UPDATE", "pods/status"),
        (Verb::DeleteAtOnce, "DELETE", "pods"),
    ];
    for (verb, operation, resource) in requests {
        let cluster = cluster![
            pod("web").on_node("removed").deleted(),
            webhook("guard", operation, resource)
        ];
        let report = cluster
            .refusing(verb, "pods", Refusal::webhook_is_down("guard"))
            .run("pod/web");
        assert_eq!(
            report.causes(),
            ["webhook-unreachable ValidatingWebhookConfiguration/guard"]
        );
    }
}

#[test]
fn a_job_that_replaces_only_failed_pods_outlasts_a_forced_delete() {
    let job = object("batch/v1", "Job", "run");
    let pod = pod("run-1")
        .held_by(JOB_TRACKING)
        .controlled_by(&job)
        .deleted();
    let forced = pod.clone().set("/metadata/deletionGracePeriodSeconds", 0);
    let patient = job.clone().set("/spec/podReplacementPolicy", "Failed");
    for job in [
        patient.clone(),
        job.clone()
            .push("/spec/podFailurePolicy/rules", json!({"action": "Ignore"})),
    ] {
        for pod in [&pod, &forced] {
            let report = cluster![lost(), job.clone(), pod.clone()].run("pod/run-1");
            assert_eq!(report.causes(), ["node-unreachable Pod/run-1"]);
            assert_eq!(report.levels(), ["manual"]);
        }
    }
    assert_eq!(
        cluster![patient.clone(), forced].run("pod/run-1").causes(),
        ["kubelet-not-finishing Pod/run-1"]
    );
    for job in [
        job,
        patient.clone().condition("Failed", "True", ""),
        patient.deleted_in_foreground(),
    ] {
        assert_eq!(
            cluster![lost(), job, pod.clone()].run("pod/run-1").levels(),
            ["force"]
        );
    }
}

#[test]
fn a_job_counts_its_pod_first_and_is_never_let_past_a_webhook_for_that() {
    let job = object("batch/v1", "Job", "run");
    let pod = pod("run-1")
        .finished()
        .held_by(JOB_TRACKING)
        .controlled_by(&job);
    let cluster = cluster![job, pod, webhook("guard", "UPDATE", "jobs/status")];
    let report = cluster
        .refusing(
            Verb::UpdateStatus,
            "jobs",
            Refusal::webhook_is_down("guard"),
        )
        .preflight("pod/run-1");
    assert_eq!(
        report.causes(),
        ["webhook-unreachable ValidatingWebhookConfiguration/guard"]
    );
    assert_eq!(report.levels(), ["manual"]);
}
