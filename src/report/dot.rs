//! The graph of waits, for Graphviz.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::wire::{Object, PathStep, Report};
use crate::text::inert;

#[derive(Default)]
struct Graph<'r> {
    numbers: HashMap<&'r Object, usize>,
    statements: BTreeSet<String>,
}

pub fn render(report: &Report) -> String {
    let mut graph = Graph::default();
    for target in &report.targets {
        let node = graph.node(&target.object);
        graph.statements.insert(format!(
            "n{node} [penwidth=2, xlabel={}]",
            quoted(&target.state.to_string())
        ));
        target
            .waits_for
            .iter()
            .for_each(|path| _ = graph.path(path));
        for cause in &target.causes {
            let (held, at_fault) = (
                graph.path(&cause.path).unwrap_or(node),
                graph.node(&cause.object),
            );
            let style = if cause.latent { "dashed" } else { "solid" };
            graph.statements.insert(format!(
                "n{held} -> n{at_fault} [label={}, color=red, fontcolor=red, style={style}]",
                quoted(&cause.code)
            ));
        }
    }
    let statements: String = graph
        .statements
        .iter()
        .map(|statement| format!("  {statement};\n"))
        .collect();
    format!("digraph waits {{\n  node [shape=box];\n{statements}}}\n")
}

impl<'r> Graph<'r> {
    fn node(&mut self, object: &'r Object) -> usize {
        let next = self.numbers.len();
        let number = *self.numbers.entry(object).or_insert(next);
        self.statements
            .insert(format!("n{number} [label={}]", quoted(&object.label)));
        number
    }

    /// Returns the last node.
    fn path(&mut self, path: &'r [PathStep]) -> Option<usize> {
        for (from, to) in path.iter().zip(path.iter().skip(1)) {
            let label = to.omitted_before.map_or_else(
                || from.status.clone(),
                |omitted| format!("through {omitted} more"),
            );
            let (from, to) = (self.node(&from.object), self.node(&to.object));
            self.statements
                .insert(format!("n{from} -> n{to} [label={}]", quoted(&label)));
        }
        path.last().map(|last| self.node(&last.object))
    }
}

fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        inert(text).replace('\\', r"\\").replace('"', "\\\"")
    )
}
