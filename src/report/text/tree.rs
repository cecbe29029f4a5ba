//! The paths from a target to its causes, merged into a tree.

use foldhash::HashMap;
use unicode_width::UnicodeWidthStr;

use super::groups::{CauseGroup, key};
use super::page::{BAD, FAINT, PLAIN, Page};
use crate::report::wire::{Object, PathStep, Target};
use crate::text::inert;

/// Deeper levels are indented no further.
const DEEPEST: usize = 8;
const MOST_BRANCHES: usize = 8;

#[derive(Default)]
struct TreeNode<'r> {
    object: Option<&'r Object>,
    label: String,
    statuses: Vec<&'r str>,
    marks: String,
    children: Vec<TreeNode<'r>>,
}

struct Row {
    branches: String,
    label: String,
    status: String,
    marks: String,
}

pub fn draw(page: &mut Page, target: &Target, groups: &[CauseGroup<'_>]) {
    let mut root = TreeNode::default();
    let numbers: HashMap<_, usize> = groups
        .iter()
        .map(|group| key(group.first))
        .zip(1..)
        .collect();
    let mut alike: HashMap<_, usize> = HashMap::default();
    target
        .causes
        .iter()
        .for_each(|cause| *alike.entry(key(cause)).or_default() += 1);
    let mut branches = 0;
    for cause in &target.causes {
        let Some(others) = (if page.look.everything {
            Some(1)
        } else {
            alike.remove(&key(cause))
        }) else {
            continue;
        };
        branches += 1;
        if branches > page.limit(MOST_BRANCHES) {
            continue;
        }
        let leaf = root.add(&cause.path, &target.object);
        leaf.marks.push_str(&format!(
            " [{}]",
            numbers.get(&key(cause)).copied().unwrap_or_default()
        ));
        if others > 1 {
            leaf.marks.push_str(&format!(" and {} more", others - 1));
        }
    }
    target
        .waits_for
        .iter()
        .for_each(|path| _ = root.add(path, &target.object));

    let mut rows = Vec::new();
    root.children
        .iter()
        .for_each(|top| top.rows("", "", 0, &mut rows));
    let left = |row: &Row| row.branches.width() + row.label.width();
    let column = rows.iter().map(left).max().unwrap_or_default();
    let fits = |start: usize, row: &Row| {
        page.look
            .width
            .is_none_or(|width| start + 2 + row.status.width() + row.marks.width() <= width)
    };
    let aligned = rows.iter().all(|row| fits(column, row));
    let layout: Vec<bool> = rows.iter().map(|row| fits(left(row), row)).collect();
    for (row, on_one_line) in rows.iter().zip(layout) {
        if on_one_line {
            let padding = " ".repeat(2 + if aligned { column - left(row) } else { 0 });
            page.row(&[
                (&row.branches, FAINT),
                (&row.label, PLAIN),
                (&padding, PLAIN),
                (&row.status, FAINT),
                (&row.marks, BAD),
            ]);
        } else {
            page.row(&[(&row.branches, FAINT), (&row.label, PLAIN)]);
            page.prose(
                row.branches.width() + 2,
                &[(&row.status, FAINT), (&row.marks, BAD)],
            );
        }
    }
    page.more(3, branches, page.limit(MOST_BRANCHES), "branch");
}

impl<'r> TreeNode<'r> {
    fn add(&mut self, path: &'r [PathStep], target: &Object) -> &mut Self {
        let home = target.own_namespace();
        let mut node = self;
        for (depth, link) in path.iter().enumerate() {
            if let Some(omitted) = link.omitted_before {
                node = node.child(None, format!("… {omitted} more, each waiting for the next"));
            }
            let object = &link.object;
            let at_home = object
                .namespace
                .as_deref()
                .filter(|namespace| depth > 0 && Some(*namespace) == home);
            let label = at_home
                .and_then(|namespace| object.label.strip_suffix(&format!(" in {namespace}")))
                .unwrap_or(&object.label);
            node = node.child(Some(object), inert(label));
            if !node.statuses.contains(&link.status.as_str()) {
                node.statuses.push(&link.status);
            }
        }
        node
    }

    fn child(&mut self, object: Option<&'r Object>, label: String) -> &mut Self {
        let place = self
            .children
            .iter()
            .position(|child| child.object == object && child.label == label)
            .unwrap_or_else(|| {
                self.children.push(Self {
                    object,
                    label,
                    ..Self::default()
                });
                self.children.len() - 1
            });
        &mut self.children[place]
    }

    /// Recursion is safe, as a path keeps only a few links at each end.
    fn rows(&self, own: &str, inherited: &str, depth: usize, rows: &mut Vec<Row>) {
        rows.push(Row {
            branches: own.to_owned(),
            label: self.label.clone(),
            status: inert(&self.statuses.join("; ")),
            marks: self.marks.clone(),
        });
        for (index, child) in self.children.iter().enumerate() {
            let (branch, trunk) = if index + 1 == self.children.len() {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            child.rows(
                &format!("{inherited}{branch}"),
                &format!("{inherited}{}", if depth < DEEPEST { trunk } else { "" }),
                depth + 1,
                rows,
            );
        }
    }
}
