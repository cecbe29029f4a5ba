//! What a write may do: nothing goes that was not agreed to, and nothing is refused that can go.

mod account;
mod agreement;
mod guards;
mod impact;
mod operators;
mod order;
mod releases;
mod remote;
mod selection;
mod signs_of_life;
mod sparing;
mod text;

use super::builder::*;
use super::harness::{caller, look, now, parse};
use super::links::{application, argo_cd};
use super::releases::{POLICY, installed, job, of_release, record, with_hook};
use super::teardowns::{bolt, disk, disk_driver, gadget, teardown};
use crate::analysis::Request;
use crate::api::{Depth, Obj};
use crate::cli::options::{self, Mode};
use crate::model::Context;
use crate::plan::{Account, Approval, Fix, Plan, PlanReview, Teardown, next_batch};
use crate::snapshot::Snapshot;

const PROTECT: &str = "why-stuck/protect";

/// A fix or a teardown whose first plan has been agreed to.
struct Agreed {
    request: Request,
    mode: Mode,
    before: Snapshot,
    stuck: Vec<Obj>,
    plan: Plan,
    approval: Approval,
}

fn agreed(cluster: &Cluster, arguments: &str) -> Agreed {
    let cli = parse(arguments).unwrap();
    let (request, _) = options::request(&cli).unwrap();
    let mode = options::mode(&cli, &request).unwrap();
    let (before, (analysis, plan), _) = look(cluster, Depth::Metadata, |view| match &mode {
        Mode::Fix(fix_policy, _) => Fix {
            request: &request,
            fix_policy,
        }
        .plan_first(view),
        Mode::Teardown(policy, fix_policy, _) => Teardown {
            request: &request,
            fix_policy,
            policy: *policy,
            caller: Some(caller()),
        }
        .plan_first(view),
        Mode::Report | Mode::Wait(_) => panic!("{arguments} writes nothing"),
    })
    .unwrap();
    Agreed {
        request,
        mode,
        before,
        stuck: analysis.failing(),
        approval: Approval::of(&plan),
        plan,
    }
}

impl Agreed {
    /// The plan that a fresh look at this cluster gives.
    fn replan(&mut self, cluster: &Cluster) -> Plan {
        let request = &self.request;
        let replanned = look(cluster, Depth::Metadata, |view| match &self.mode {
            Mode::Teardown(policy, fix_policy, _) => Teardown {
                request,
                fix_policy,
                policy: *policy,
                caller: Some(caller()),
            }
            .replan(view, &self.approval, &self.plan),
            Mode::Fix(fix_policy, _) => Fix {
                request,
                fix_policy,
            }
            .replan(view, &self.stuck),
            Mode::Report | Mode::Wait(_) => unreachable!(),
        });
        let mut plan = replanned.unwrap().1;
        self.approval
            .follow(&mut plan, now(), request.settings.stuck_after);
        plan
    }

    fn excess(&mut self, cluster: &Cluster) -> Vec<String> {
        let plan = self.replan(cluster);
        self.approval.exceeded_by(&plan, PlanReview::Reviewed)
    }

    /// The writes that would be sent next.
    fn next_writes(&mut self, cluster: &Cluster) -> Vec<String> {
        ready(&self.replan(cluster))
    }

    fn account(&self, cluster: &Cluster, seen_gone: &[&str]) -> Account {
        let seen_gone = self
            .approval
            .losses
            .keys()
            .filter(|it| seen_gone.contains(&it.name.as_str()))
            .cloned()
            .collect();
        let observed = look(cluster, Depth::Metadata, |view| {
            Ok(Account::observed(
                &Context::new(view, self.request.settings),
                &self.approval,
                &self.before,
                &seen_gone,
            ))
        });
        observed.unwrap().1
    }
}

fn ready(plan: &Plan) -> Vec<String> {
    next_batch(&plan.taken().collect::<Vec<_>>())
        .iter()
        .map(|step| step.action.details().summary)
        .collect()
}

fn names<'o>(objects: impl IntoIterator<Item = &'o Obj>) -> Vec<String> {
    objects
        .into_iter()
        .map(|object| format!("{}/{}", object.resource.kind, object.name))
        .collect()
}

fn deployment(name: &str) -> Manifest {
    object("apps/v1", "Deployment", name)
}

/// A Deployment, its ReplicaSet, and that one's Pod.
fn workload(pod_name: &str) -> [Manifest; 3] {
    let replicas = object("apps/v1", "ReplicaSet", "web-1").controlled_by(&deployment("web"));
    [
        deployment("web"),
        pod(pod_name).controlled_by(&replicas),
        replicas,
    ]
}

/// The targets that a teardown refuses, each with what it says of them.
fn refusals(report: &Report) -> Vec<String> {
    let refused = report.json["targets"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|target| target["notBegun"] == true);
    let line = |target: &Value| {
        let reasons = target["causes"]
            .as_array()
            .unwrap()
            .iter()
            .chain(target["warnings"].as_array().unwrap());
        let mut codes: Vec<&str> = reasons
            .map(|reason| reason["code"].as_str().unwrap())
            .collect();
        codes.dedup();
        let object = &target["object"];
        format!(
            "{}/{}: {}",
            object["kind"].as_str().unwrap(),
            object["name"].as_str().unwrap(),
            codes.join(" ")
        )
    };
    refused.map(line).collect()
}

/// Records that a controller has reported on the object, in its status.
fn status_written(object: Manifest, manager: &str, seconds_ago: i64) -> Manifest {
    let write = json!({"manager": manager, "time": ago(seconds_ago), "subresource": "status", "fieldsV1": {"f:status": {}}});
    object.push("/metadata/managedFields", write)
}
