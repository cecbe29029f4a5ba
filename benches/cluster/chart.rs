//! A rendered chart, ten times as large as the large ones, with no cluster.

use std::io::{BufWriter, Write};
use std::process::Command;

use tempfile::NamedTempFile;

use crate::measure::{Job, interleaved};
use crate::settings::Settings;
use crate::table::Table;

/// How much more time an object may take in the large chart than in the small one.
const LINEAR_ENOUGH: f64 = 1.5;
/// One operator's CRD, RBAC and Deployment, and its applications.
const OBJECTS_PER_OPERATOR: usize = 5 + 39 * 5;
/// Makes a CRD of 500 kB.
const PROPERTIES: usize = 1850;

pub fn measure(settings: &Settings, table: &mut Table) {
    let many = settings.scaled(100);
    let few = many / 5;
    let charts = [write_chart(few), write_chart(many)];
    let jobs = charts.each_ref().map(|chart| {
        let arguments = format!("--preflight --chart '{}'", chart.path().display());
        Job::plugin(settings, &arguments, "controller-missing")
    });
    let [small, large] = interleaved(settings.rounds, jobs.each_ref(), || Command::new("time"));

    let megabytes = charts[1].as_file().metadata().unwrap().len() / 1_000_000;
    let case = format!(
        "a chart of {} objects in {megabytes} MB",
        many * OBJECTS_PER_OPERATOR
    );
    let (seconds, for_a_fifth) = (large.processor_seconds, small.processor_seconds);
    table.add(
        &case,
        "at most 3 s of processor time",
        format!("{seconds:.1} s"),
        seconds <= 3.0,
    );
    let is_linear = seconds <= 5.0 * LINEAR_ENOUGH * for_a_fifth;
    table.add(
        "",
        "linear time",
        format!("{for_a_fifth:.2} s for a fifth"),
        is_linear,
    );
    table.add(
        "",
        "at most 300 MB",
        format!("{:.0} MB", large.megabytes),
        large.megabytes <= 300.0,
    );
}

/// Every operator goes together with its objects, which is the costly answer.
fn write_chart(operators: usize) -> NamedTempFile {
    let file = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut out = BufWriter::new(file.as_file());
    let mut write = |api_version: &str, kind: &str, name: &str, body: &str| {
        let source = format!("# Source: large/templates/{}.yaml", kind.to_lowercase());
        let metadata = format!("metadata:\n  name: {name}\n  labels:\n    app: {name}");
        writeln!(
            out,
            "---\n{source}\napiVersion: {api_version}\nkind: {kind}\n{metadata}\n{body}"
        )
        .unwrap();
    };
    let rbac = "rbac.authorization.k8s.io/v1";
    for number in 0..operators {
        let (group, name) = (
            format!("vendor{number}.example"),
            format!("vendor{number}-operator"),
        );
        write(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("widgets.{group}"),
            &crd(&group),
        );
        write("v1", "ServiceAccount", &name, "");
        write(
            rbac,
            "ClusterRole",
            &name,
            &format!("rules:\n- {{apiGroups: [{group}], resources: [widgets], verbs: ['*']}}"),
        );
        let subject = format!("{{kind: ServiceAccount, name: {name}, namespace: large}}");
        write(
            rbac,
            "ClusterRoleBinding",
            &name,
            &format!("roleRef: {{kind: ClusterRole, name: {name}}}\nsubjects: [{subject}]"),
        );
        write(
            "apps/v1",
            "Deployment",
            &name,
            &deployment(&name, &format!("serviceAccountName: {name}")),
        );
        for application in 0..(OBJECTS_PER_OPERATOR - 5) / 5 {
            let name = format!("app-{number}-{application}");
            let volumes =
                format!("volumes: [{{name: data, persistentVolumeClaim: {{claimName: {name}}}}}]");
            write("apps/v1", "Deployment", &name, &deployment(&name, &volumes));
            write(
                "v1",
                "Service",
                &name,
                &format!("spec:\n  selector:\n    app: {name}\n  ports:\n  - port: 80"),
            );
            write(
                "v1",
                "PersistentVolumeClaim",
                &name,
                "spec:\n  accessModes: [ReadWriteOnce]",
            );
            write(
                "v1",
                "ConfigMap",
                &name,
                "data:\n  settings: |\n    level: info",
            );
            write(&format!("{group}/v1"), "Widget", &name, "spec:\n  size: 1");
        }
    }
    out.into_inner().unwrap();
    file
}

fn deployment(name: &str, more: &str) -> String {
    format!(
        "spec:\n  selector:\n    matchLabels:\n      app: {name}\n  template:\n    metadata:\n      \
         labels:\n        app: {name}\n    spec:\n      {more}\n      containers:\n      \
         - name: main\n        image: registry.example/{name}:1.0"
    )
}

/// As controller-gen writes it: mostly indentation and descriptions.
fn crd(group: &str) -> String {
    let mut text = format!(
        "spec:\n  group: {group}\n  scope: Namespaced\n  names: {{kind: Widget, plural: widgets}}\n  \
         versions:\n  - name: v1\n    served: true\n    storage: true\n    schema:\n      \
         openAPIV3Schema:\n        properties:\n"
    );
    let indent = " ".repeat(20);
    let line = format!("{indent}    Whether the field is set. It cannot be changed later on.\n");
    for number in 0..PROPERTIES {
        text += &format!(
            "{indent}field{number}:\n{indent}  description: |-\n{line}{line}{indent}  type: string\n"
        );
    }
    text
}
