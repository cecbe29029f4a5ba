//! The known graphs, which tests/graphs also deletes on a real control plane.

#[path = "../../tests/graphs/known/cases.rs"]
mod cases;

use super::builder::*;

#[derive(Clone, Copy, Debug)]
enum Cascade {
    Background,
    Foreground,
    Orphan,
}

fn name(index: usize) -> String {
    format!("n{index}")
}

/// A node as it is once the collector has dealt with the earlier deletes. `None` if it has gone by
/// then.
fn settled(nodes: &[&str], index: usize) -> Option<Manifest> {
    let has = |index: usize, word: &str| nodes[index].split_whitespace().any(|own| own == word);
    let blocks = |dependent: usize, owner: usize| {
        ["", "?", "!"]
            .iter()
            .any(|flaw| has(dependent, &format!("=>{owner}{flaw}")))
    };
    let is_collected = (0..nodes.len())
        .any(|owner| has(index, &format!("=>{owner}")) && has(owner, "deleted:foreground"));
    let in_foreground = has(index, "deleted:foreground") || is_collected;
    let waits = in_foreground && (0..nodes.len()).any(|dependent| blocks(dependent, index));

    let mut node = config_map(&name(index));
    for word in nodes[index]
        .split_whitespace()
        .filter(|word| word.contains('>'))
    {
        let owner = word[2..].trim_end_matches(['?', '!']).parse().unwrap();
        node = node
            .owned_by(&config_map(&name(owner)))
            .reference_says("blockOwnerDeletion", word.starts_with('='));
        node = match word.chars().last() {
            Some('?') => node.unresolvably(),
            Some('!') => node.reference_says("name", "nobody"),
            _ => node,
        };
    }
    let finalizers = [
        (has(index, "held"), CLEANUP),
        (has(index, "orphan"), "orphan"),
        (waits, FOREGROUND),
    ];
    node = finalizers
        .iter()
        .filter(|(is_set, _)| *is_set)
        .fold(node, |node, (_, name)| node.held_by(name));
    if in_foreground || has(index, "deleted:background") {
        return (waits || has(index, "held")).then(|| node.deleted());
    }
    Some(node)
}

#[test]
fn the_known_graphs_get_their_verdicts() {
    for case in cases::CASES {
        let cluster =
            cluster![(0..case.nodes.len()).filter_map(|index| settled(case.nodes, index))];
        let targets: Vec<String> = case.targets.iter().copied().map(name).collect();
        let arguments =
            format!("cm {} --cascade={:?}", targets.join(" "), case.cascade).to_lowercase();
        let report = cluster.preflight(&arguments);
        assert_eq!(report.state(), case.verdict, "{}", case.rule);
        let is_certain = |index: &usize| {
            report
                .would_delete()
                .contains(&format!("ConfigMap/{}", name(*index)))
        };
        assert!(!case.uncertain.iter().any(is_certain), "{}", case.rule);
    }
}
