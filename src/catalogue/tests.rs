use super::*;

#[test]
fn every_entry_is_whole_and_reachable() {
    assert!(entries().len() >= 80);
    for entry in entries() {
        for text in [&entry.project, &entry.removed_by, &entry.cleans_up, &entry.loses, &entry.source] {
            assert!(!text.is_empty(), "{:?}", entry.names);
        }
        for name in &entry.names {
            let found = find_all(&name.replace('*', "x"));
            assert!(found.iter().any(|found| std::ptr::eq(*found, entry)), "{name} is shadowed");
            assert!(found.last().unwrap().on.is_empty(), "{name} has no entry for other types");
        }
    }
}

#[test]
fn every_link_names_its_source() {
    assert!(catalogue().linked.len() >= 40);
    assert!(catalogue().linked.iter().all(|linked| linked.source.contains(' ')));
}

#[test]
fn the_type_picks_among_the_entries_of_a_name() {
    let on = |kind| &find("karpenter.sh/termination", &Resource::guessed("v1", kind, false)).unwrap().on;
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
        ("deletes = [{ to = { reff = '/a' } }]", "team.toml:4: unknown field `reff`"),
        ("deletes = [{ to = { ref = 'spec.a' } }]", "team.toml:4: \"spec.a\" is no JSON pointer"),
        (
            "needs = [{ to.ref = '/metadata/labels/a.example/b' }]",
            "team.toml:4: \"/metadata/labels/a.example/b\" cannot",
        ),
        ("needs = [{ to.ref = '/a', when = [{ path = '/b' }] }]", "team.toml:4: a condition is"),
        ("deletes = [", "team.toml:4: "),
        ("", "team.toml:2: an entry needs"),
        ("deletes = [{ waits = true }]", "team.toml:2: a link needs `to`"),
        ("used_by = [{ to.types = ['apps/v1/Deployment'] }]", "team.toml:2: a type is written"),
        ("used_by = [{ to.types = ['Pod'], waits = true }]", "team.toml:2: `waits` is for"),
        ("deletes = [{ to.types = ['*'] }]", "team.toml:2: a search of every type"),
    ] {
        let text = format!("# Ours.\n[[linked]]\nfinalizers = ['a.example/b']\n{links}");
        let error = Catalogue::parse([("team.toml", text.as_str())]).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn the_example_in_the_guide_parses() {
    let (_, rest) = include_str!("../../CONTRIBUTING.md").split_once("```toml\n").unwrap();
    let catalogue = Catalogue::parse([("guide", rest.split_once("```").unwrap().0)]).unwrap();
    assert_eq!((catalogue.entries.len(), catalogue.linked.len()), (1, 1));
}
