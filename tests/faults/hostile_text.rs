//! Text from the cluster stays text, in every output format and in the commands that are printed.

use std::io;
use std::process::Stdio;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::proxy::{Proxy, Reply};
use crate::scene::*;
use crate::support::*;

/// Tries a terminal, a shell, GitHub, XML and dot in turn. Run by a shell, it would create the file
/// `pwned`.
const HOSTILE: &str = "x\u{1b}]0;t\u{7}\u{1b}[2J\u{9b}2J\u{202e}\r'$(touch pwned)`touch \
                       pwned`\";touch pwned;\
                       \n::error::forged\n##[error]forged]]><forged \
                       a=\"&\">\\\"];forged[label=\"\\";

/// RBAC objects may have any name without `/` or `%`, and a custom resource's Events may say
/// anything.
fn target() -> &'static str {
    static STAGED: LazyLock<()> = LazyLock::new(|| {
        let api = scene().plane.api();
        api.create_namespace("hostile");
        let owner = api.create(&config_map("hostile", "owner"));
        let held = role("hostile", HOSTILE, json!([]));
        let held = create_abandoned(
            &api,
            with(
                held,
                json!({"metadata": {"ownerReferences": [reference_to(&owner)]}}),
            ),
        );
        let unresolvable = with(reference_to(&owner), json!({"kind": HOSTILE}));
        api.create(&with(
            config_map("hostile", "misfiled"),
            json!({"metadata": {"ownerReferences": [unresolvable]}}),
        ));
        let about = json!({"apiVersion": held["apiVersion"], "kind": "Role", "namespace": "hostile", "name": HOSTILE, "uid": held["metadata"]["uid"]});
        let event = json!({"type": "Warning", "reason": "Failed", "message": HOSTILE, "involvedObject": about, "lastTimestamp": time_ago(0)});
        api.create(&with(object("v1", "Event", "hostile", "complaint"), event));
        delete_in_foreground(&api, &owner, &addressable(&held));
    });
    LazyLock::force(&STAGED);
    "cm/owner -n hostile"
}

/// The harness puts a name into a URL as it stands.
fn addressable(object: &Value) -> Value {
    let name =
        percent_encoding::utf8_percent_encode(name_of(object), percent_encoding::NON_ALPHANUMERIC);
    with(
        object.clone(),
        json!({"metadata": {"name": name.to_string()}}),
    )
}

/// The report on the hostile objects, checked for what no format may contain.
fn report(flags: &str) -> Run {
    inert(
        scene()
            .plane
            .plugin()
            .run(&format!("{} {flags}", target()))
            .exits(1),
    )
}

fn inert(run: Run) -> Run {
    for output in [&run.stdout, &run.stderr] {
        let is_unsafe = |character: char| {
            character != '\n' && character.is_control() || character == '\u{202e}'
        };
        assert!(!output.contains(is_unsafe), "{}: {output:?}", run.command);
        assert!(
            !output
                .lines()
                .any(|line| line.trim_start().starts_with("::error::forged")),
            "{run}"
        );
    }
    run
}

#[test]
fn no_mode_lets_control_characters_through() {
    for flags in [
        "",
        "-v 9",
        "--preflight --cascade=foreground",
        "--fix --force --dry-run",
        "--wait --timeout 1s",
    ] {
        report(flags).mentions("forged");
    }
    report("-o name");
}

#[test]
fn an_event_stays_text() {
    let report = report("-o json").json();
    let evidence = items(&report["targets"][0]["causes"])
        .iter()
        .flat_map(|cause| items(&cause["evidence"]));
    assert!(
        evidence
            .map(text)
            .any(|line| line.contains("Failed") && line.contains("forged")),
        "{report:#}"
    );
}

#[test]
fn a_log_stays_text() {
    let (plane, api) = (&scene().plane, scene().plane.api());
    api.create_crd("loud.example", "Siren", true);
    api.create_namespace("loud");
    let spec = OperatorSpec {
        state: OperatorState::CrashLooping,
        ..OperatorSpec::new("loud", "loud.example", "Siren")
    };
    let operator = Operator::install(plane, spec);
    operator.node.set_logs("", HOSTILE);
    api.delete(
        &operator.hold(&api.create(&custom("loud.example", "Siren", "loud", "held"))),
        Cascade::Background,
    );
    for format in ["text", "junit"] {
        inert(
            plane
                .plugin()
                .run(&format!("siren/held -n loud -o {format}"))
                .exits(1),
        )
        .mentions("pwned");
    }
}

/// The API server checks a finalizer's name, but an aggregated one need not.
#[test]
fn a_finalizer_and_a_refusal_stay_text() {
    let plugin = scene().plane.plugin();
    let proxy = Proxy::start(&plugin, |mut exchange| {
        if exchange.is_for("leases") {
            return Reply::status(500, "InternalError", HOSTILE);
        } else if !exchange.is_for("databases") || exchange.request.method() != "GET" {
            return exchange.pass();
        }
        exchange.accept_plain_json();
        Reply::Whole(exchange.edited(|answer| {
            let edited = answer
                .to_string()
                .replace(r#""db.example/cleanup""#, &json!(HOSTILE).to_string());
            *answer = serde_json::from_str(&edited).unwrap();
        }))
    });
    for flags in ["-v 9", "-o junit", "-o github"] {
        let run = plugin.run(&format!(
            "{STUCK} --stuck-after 0s {flags} --server {}",
            proxy.url
        ));
        inert(run.exits(1)).mentions("forged");
    }
}

#[test]
fn json_and_yaml_give_the_text_back_unchanged() {
    let yaml: Value = serde_saphyr::from_str(&report("-o yaml").stdout).unwrap();
    for report in [report("-o json").json(), yaml] {
        let causes = items(&report["targets"][0]["causes"]);
        assert!(
            causes
                .iter()
                .any(|cause| cause["object"]["name"] == HOSTILE),
            "{report:#}"
        );
    }
}

#[test]
fn no_github_annotation_is_forged() {
    let run = report("-o github").mentions("forged");
    let annotations = run
        .stdout
        .lines()
        .filter(|line| line.trim_start().starts_with("::error"))
        .count();
    assert_eq!(annotations, report("-o json").causes().len(), "{run}");
    // The runner still obeys this older form, anywhere in a line that is not itself a command.
    assert!(
        run.stdout
            .lines()
            .all(|line| line.starts_with("::") || !line.contains("##[")),
        "{run}"
    );
}

#[test]
fn junit_gains_no_markup() {
    let run = report("-o junit").mentions("forged");
    assert!(
        !run.stdout.contains("<forged") && !run.stdout.contains("]]>"),
        "{run}"
    );
    let is_entity = |rest: &str| {
        ["amp;", "lt;", "gt;", "quot;", "apos;", "#"]
            .iter()
            .any(|name| rest.starts_with(name))
    };
    assert!(run.stdout.split('&').skip(1).all(is_entity), "{run}");
}

#[test]
fn dot_gains_no_statement() {
    let run = report("-o dot").mentions("forged");
    let without_escapes = run.stdout.replace(r"\\", "").replace(r#"\""#, "");
    let parts: Vec<&str> = without_escapes.split('"').collect();
    assert!(
        parts.len() % 2 == 1
            && parts
                .iter()
                .step_by(2)
                .all(|unquoted| !unquoted.contains("forged")),
        "{run}"
    );
}

#[test]
fn printed_commands_pass_the_text_as_one_argument() {
    let report = report("-o json").json();
    let cause = items(&report["targets"][0]["causes"])
        .iter()
        .find(|cause| cause["object"]["name"] == HOSTILE)
        .unwrap();
    let commands: Vec<&str> = items(&cause["remedies"])
        .iter()
        .filter_map(|it| it["command"].as_str())
        .collect();
    assert!(!commands.is_empty(), "{cause:#}");
    let user = scene().plane.plugin();
    for command in commands {
        let run = user
            .shell(&format!(
                "kubectl() {{ printf '%s\\0' \"$@\"; }}\n{command}"
            ))
            .exits(0);
        assert!(
            run.stdout
                .split('\0')
                .any(|argument| argument.ends_with(HOSTILE)),
            "{run}"
        );
        assert!(!user.home().join("pwned").exists(), "{command}");
    }
}

#[test]
fn a_closed_pipe_keeps_the_verdict() {
    for (question, verdict) in [(STUCK, 1), ("cm/absent -n shop", 0), ("no-such-type/a", 2)] {
        for format in ["text", "json", "junit"] {
            let (reader, writer) = io::pipe().unwrap();
            drop(reader);
            let mut command = scene()
                .plane
                .plugin()
                .command(&format!("{question} -o {format}"));
            command
                .stdin(Stdio::null())
                .stdout(writer.try_clone().unwrap())
                .stderr(writer);
            assert_eq!(
                command.status().unwrap().code(),
                Some(verdict),
                "{question} -o {format}"
            );
        }
    }
}
