//! Checks the built-in catalogue, and the errors and notes that a team gets for its own files.

use strum::VariantNames;

use super::*;
use crate::api::{StaleApi, built_in_resources};

const MANUAL: &str = include_str!("../../docs/your-operator.md");

#[test]
fn every_entry_is_whole_and_reachable() {
    assert!(entries().len() >= 80);
    for entry in entries() {
        for text in [
            &entry.project,
            &entry.removed_by,
            &entry.cleans_up,
            &entry.loses,
            &entry.source,
        ] {
            assert!(!text.is_empty(), "{:?}", entry.names);
        }
        for name in &entry.names {
            let found = find_all(&name.replace('*', "x"));
            assert!(
                found.iter().any(|found| std::ptr::eq(*found, entry)),
                "{name} is shadowed"
            );
            assert!(
                found.last().unwrap().on.is_empty(),
                "{name} has no entry for other types"
            );
        }
    }
}

#[test]
fn every_link_names_its_source() {
    assert!(catalogue().linked.len() >= 40);
    assert!(
        catalogue()
            .linked
            .iter()
            .all(|linked| linked.source.contains(' '))
    );
}

#[test]
fn the_type_picks_among_the_entries_of_a_name() {
    let on = |kind| {
        &find(
            "karpenter.sh/termination",
            &Resource::guessed("v1", kind, false),
        )
        .unwrap()
        .on
    };
    assert_eq!(*on("Node"), ["Node"]);
    assert!(on("Pod").is_empty());
}

#[test]
fn patterns_match_whole_names() {
    assert!(fits("finalizers.*.aws/*", "finalizers.s3.aws/Bucket"));
    assert!(!fits("*.rook.io", "a.rook.io/other"));
}

#[test]
fn a_bad_entry_is_refused_with_its_file_and_line() {
    for (links, start) in [
        (
            "deletes = [{ to = { reff = '/a' } }]",
            "team.toml:4: unknown field `reff`",
        ),
        (
            "deletes = [{ to = { ref = 'spec.a' } }]",
            "team.toml:4: \"spec.a\" is no JSON pointer",
        ),
        (
            "needs = [{ to.ref = '/metadata/labels/a.example/b' }]",
            "team.toml:4: \"/metadata/labels/a.example/b\" cannot",
        ),
        (
            "needs = [{ to.ref = '/a', when = [{ path = '/b' }] }]",
            "team.toml:4: a condition is",
        ),
        ("deletes = [", "team.toml:4: "),
        ("", "team.toml:2: an entry needs"),
        (
            "deletes = [{ waits = true }]",
            "team.toml:2: a link needs `to`",
        ),
        (
            "halts = [{ because = 'a', advice = 'b' }]",
            "team.toml:2: a halt needs",
        ),
        (
            "halts = [{ to.ref = '/a', because = 'a', advice = 'b', command = ['delete'] }]",
            "team.toml:2: `command` starts with",
        ),
        (
            "needs = [{ to.ref = '/a', when = [{ path = '/b', is = [], exists = true }] }]",
            "team.toml:4: a condition is",
        ),
        (
            "needs = [{ to.ref = '/a', when = [{ of.ref = '/b', path = '/c', is = [] }] }]",
            "team.toml:4: of an end without",
        ),
        (
            "deletes = [{ to.ref = '/a', waves = ['/kind'] }]",
            "team.toml:2: `waves` and",
        ),
        (
            "used_by = [{ to.types = ['apps/v1/Deployment'] }]",
            "team.toml:2: a type is written",
        ),
        (
            "used_by = [{ to.types = ['deployments.apps'] }]",
            "team.toml:2: a type is written Kind.group",
        ),
        (
            "used_by = [{ to.types = ['Pod'], waits = true }]",
            "team.toml:2: `waits` is for",
        ),
        (
            "deletes = [{ to.types = ['*'] }]",
            "team.toml:2: a search of every type",
        ),
    ] {
        let text = format!("# Ours.\n[[linked]]\nfinalizers = ['a.example/b']\n{links}");
        let error = Catalogue::parse([("team.toml", text.as_str())])
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn the_example_in_the_manual_is_the_example_file_and_parses() {
    let example = include_str!("../../docs/examples/catalogue.toml");
    assert!(MANUAL.contains(&format!("```toml\n{example}```")));
    let catalogue = Catalogue::parse([("example", example)]).unwrap();
    assert_eq!((catalogue.entries.len(), catalogue.linked.len()), (1, 1));
}

#[test]
fn every_list_of_names_is_filled_and_in_the_manual() {
    for key in NameList::VARIANTS {
        assert!(
            NameList::from_key(key).unwrap().names().count() > 0,
            "{key}"
        );
        assert!(MANUAL.contains(&format!("| `{key}` |")), "{key}");
    }
}

#[test]
fn a_teams_names_are_added_to_the_built_in_ones() {
    let own = [
        ("a.toml", "names.cli_tools = ['acmectl']"),
        ("b.toml", "[names]\ncli_tools = ['bolt']"),
    ];
    let catalogue = Catalogue::parse(own.into_iter().chain(BUILT_IN)).unwrap();
    assert_eq!(
        catalogue.names.get(NameList::CliTools)[..3],
        ["acmectl", "bolt", "kubectl"]
    );
}

#[test]
fn a_bad_name_is_refused_with_its_file_and_line() {
    for (names, start) in [
        ("deploy_tool = ['a']", "3: unknown key \"deploy_tool\""),
        ("deploy_tools = 'a'", "3: invalid type"),
        ("deploy_tools = [1]", "3: invalid type"),
        ("cli_tools = [\n'a',\n'',\n]", "5: \"\" is no name"),
        ("cli_tools = [' a']", "3: \" a\" is no name"),
        ("launchers = ['-']", "3: \"-\" is no name"),
        ("hosted_domains = ['*.a.io']", "3: \"*.a.io\" is no name"),
        ("common_words = ['a-b']", "3: \"a-b\" is not a single word"),
        ("shared_domains = ['a.io']", "3: \"a.io\" has a dot"),
    ] {
        let text = format!("# Ours.\n[names]\n{names}");
        let error = Catalogue::parse([("team.toml", text.as_str())])
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(&format!("team.toml:{start}")), "{error}");
    }
}

fn database() -> Resource {
    Resource::guessed("db.acme.example/v1", "Database", true)
}

/// A team's file with one link, before the built-in files.
fn team_catalogue(on: &str, end: &str) -> Catalogue {
    let text = format!(
        "# Ours.\n[[linked]]\nfinalizers = ['a.example/b']\non = ['{on}']\n\
         used_by = [{{ to.types = ['{end}'] }}]"
    );
    Catalogue::parse([("team.toml", text.as_str())].into_iter().chain(BUILT_IN)).unwrap()
}

fn discovery(stale: Vec<StaleApi>, complete: bool) -> Discovery {
    Discovery::new(
        [built_in_resources(), vec![database()]].concat(),
        stale,
        complete,
        None,
    )
}

#[test]
fn the_held_objects_type_may_be_written_as_for_kubectl() {
    for on in [
        "Database.db.acme.example",
        "databases.db.acme.example",
        "database.db.acme.example",
    ] {
        let catalogue = team_catalogue(on, "Pod");
        assert!(
            catalogue.linked[0].applies("a.example/b", &database()),
            "{on}"
        );
        assert!(!catalogue.linked[0].applies(
            "a.example/b",
            &Resource::guessed("b.example/v1", "Database", true)
        ));
        assert_eq!(catalogue.mismatches(&discovery(Vec::new(), true)), [""; 0]);
    }
}

#[test]
fn a_misspelt_type_is_noted_with_its_file_and_the_right_form() {
    let cluster = discovery(Vec::new(), true);
    let assert_noted = |catalogue: Catalogue, written: &str, advice: &str| {
        let notes = catalogue.mismatches(&cluster);
        let [note] = notes.as_slice() else {
            panic!("{written}: {notes:?}")
        };
        assert!(
            note.starts_with(&format!("team.toml:2: the cluster has no type {written:?}")),
            "{note}"
        );
        assert!(note.ends_with(advice), "{note}");
    };
    let right_form = "did you mean Database.db.acme.example?";
    for on in [
        "Databse.db.acme.example",
        "Database",
        "databases.v1.db.acme.example",
        "db.acme.example/v1/Database",
    ] {
        assert_noted(team_catalogue(on, "Pod"), on, right_form);
    }
    for (end, advice) in [
        ("Databases.db.acme.example", right_form),
        ("Configmap", "did you mean ConfigMap?"),
        ("Shard.db.acme.example", "such as Deployment.apps"),
    ] {
        assert_noted(team_catalogue("Pod", end), end, advice);
    }
    let entry = "\n[[finalizer]]\nnames = ['a.example/b']\non = ['Databse.db.acme.example']\n\
                 project = 'a'\nremoved_by = 'a'\nruns = 'cluster'\n\
                 cleans_up = 'a'\nloses = 'a'\nsource = 'a'";
    assert_noted(
        Catalogue::parse([("team.toml", entry)]).unwrap(),
        "Databse.db.acme.example",
        right_form,
    );
}

#[test]
fn a_type_that_may_exist_elsewhere_is_not_noted() {
    for end in ["Queue.mq.acme.example", "Shard.{group}", "Shard.*.example"] {
        let catalogue = team_catalogue("queues.mq.acme.example", end);
        assert_eq!(catalogue.mismatches(&discovery(Vec::new(), true)), [""; 0]);
    }
    let silent = StaleApi {
        group: "db.acme.example".into(),
        version: "v2".into(),
        server_agrees: true,
    };
    for partial in [discovery(vec![silent], true), discovery(Vec::new(), false)] {
        assert_eq!(
            team_catalogue("Shard.db.acme.example", "Pod").mismatches(&partial),
            [""; 0]
        );
    }
}
