//! The paths from a target to its causes, merged into a tree. Each object waits for the ones below
//! it.
//!
//! ```text
//! namespace/shop                 blocked by a dead API [1]; waits for the objects in it
//! ├─ pod/ledger-0                its node is not responding [2]
//! └─ database.acme.io/orders     will block next [3]
//! ```

use foldhash::HashMap;
use unicode_width::UnicodeWidthStr;

use super::groups::{CauseGroup, key};
use super::page::{BAD, FAINT, PLAIN, Page};
use crate::report::wire::{Object, PathStep, Target};
use crate::text::inert;

/// Deeper levels are indented no further.
const DEEPEST: usize = 8;

#[derive(Default)]
struct TreeNode<'r> {
    /// `None` for the line that stands for the middle of a very long path.
    object: Option<&'r Object>,
    label: String,
    /// What blocks this object itself, each with the number of its cause.
    causes: Vec<(&'r str, String)>,
    /// What it waits for.
    waits: Vec<&'r str>,
    children: Vec<TreeNode<'r>>,
}

struct Row {
    branches: String,
    label: String,
    /// Pieces of text, each followed by the number of a cause or by nothing.
    status: Vec<(String, String)>,
}

/// Of the objects with one cause, only the first gets a branch. `most` is how many branches are
/// drawn.
pub fn draw(page: &mut Page, target: &Target, groups: &[CauseGroup<'_>], most: usize) {
    let groups: HashMap<_, &CauseGroup<'_>> = groups
        .iter()
        .map(|group| (key(group.first), group))
        .collect();
    let mut alike: HashMap<_, usize> = HashMap::default();
    for cause in &target.causes {
        *alike.entry(key(cause)).or_default() += 1;
    }
    let mut root = TreeNode::default();
    let mut branches = 0;
    for cause in &target.causes {
        let objects = if page.style.everything {
            Some(1)
        } else {
            alike.remove(&key(cause))
        };
        let Some((objects, group)) = objects.zip(groups.get(&key(cause))) else {
            continue;
        };
        branches += 1;
        if branches > page.limit(most) {
            continue;
        }
        let status = if cause.latent {
            "will block next"
        } else {
            &cause.status
        };
        let others = if objects > 1 {
            format!(" (and {} more)", objects - 1)
        } else {
            String::new()
        };
        root.add(&cause.path, &target.object, false)
            .causes
            .push((status, format!(" {}{others}", group.mark())));
    }
    for path in &target.waits_for {
        root.add(path, &target.object, true);
    }
    let mut rows = Vec::new();
    for top in &root.children {
        top.add_rows("", "", 0, &mut rows);
    }
    print(page, &rows);
    page.more(3, branches, page.limit(most), "branch");
}

/// The statuses stand in one column as far as they fit. One that does not fit beside its object
/// goes on the next line.
fn print(page: &mut Page, rows: &[Row]) {
    let width = page.style.width.unwrap_or(usize::MAX);
    let left = |row: &Row| row.branches.width() + row.label.width() + 2;
    let right = |row: &Row| {
        row.status
            .iter()
            .map(|(text, mark)| text.width() + mark.width())
            .sum::<usize>()
    };
    let column = rows.iter().map(left).max().unwrap_or_default();
    for row in rows {
        let object = [(row.branches.as_str(), FAINT), (row.label.as_str(), PLAIN)];
        let status: Vec<_> = row
            .status
            .iter()
            .flat_map(|(text, mark)| [(text.as_str(), FAINT), (mark.as_str(), BAD)])
            .collect();
        if left(row) + right(row) <= width {
            let is_aligned = column + right(row) <= width;
            let padding = " ".repeat(2 + if is_aligned { column - left(row) } else { 0 });
            page.row(&[object.as_slice(), &[(&padding, PLAIN)], &status].concat());
        } else {
            page.row(&object);
            page.prose(row.branches.width() + 2, &status);
        }
    }
}

impl<'r> TreeNode<'r> {
    /// Returns the node of the path's last object. That one's status is left out unless
    /// `with_last_status`, since a cause has plainer words for it.
    fn add(&mut self, path: &'r [PathStep], target: &Object, with_last_status: bool) -> &mut Self {
        let in_targets_namespace = target
            .own_namespace()
            .map(|namespace| format!(" in {namespace}"));
        let mut node = self;
        for (depth, step) in path.iter().enumerate() {
            if let Some(omitted) = step.omitted_before {
                node = node.child(None, format!("… {omitted} more, each waiting for the next"));
            }
            let label = &step.object.label;
            let short_label = in_targets_namespace
                .as_ref()
                .filter(|_| depth > 0)
                .and_then(|suffix| label.strip_suffix(suffix));
            node = node.child(Some(&step.object), inert(short_label.unwrap_or(label)));
            let shows_status = with_last_status || depth + 1 < path.len();
            if shows_status && !node.waits.contains(&step.status.as_str()) {
                node.waits.push(&step.status);
            }
        }
        node
    }

    fn child(&mut self, object: Option<&'r Object>, label: String) -> &mut Self {
        let known = self
            .children
            .iter()
            .position(|child| child.object == object && child.label == label);
        let place = known.unwrap_or(self.children.len());
        if known.is_none() {
            self.children.push(Self {
                object,
                label,
                ..Self::default()
            });
        }
        &mut self.children[place]
    }

    /// `own` are the branch lines before this node, and `inherited` those that its children start
    /// with. Recursion is safe, as a path keeps only a few steps at each end.
    fn add_rows(&self, own: &str, inherited: &str, depth: usize, rows: &mut Vec<Row>) {
        let causes = self
            .causes
            .iter()
            .map(|(status, mark)| (*status, mark.clone()));
        let waits = self.waits.iter().map(|status| (*status, String::new()));
        let separated = |(place, (status, mark))| {
            (
                format!("{}{}", if place == 0 { "" } else { "; " }, inert(status)),
                mark,
            )
        };
        let status = causes.chain(waits).enumerate().map(separated).collect();
        rows.push(Row {
            branches: own.to_owned(),
            label: self.label.clone(),
            status,
        });
        for (index, child) in self.children.iter().enumerate() {
            let is_last = index + 1 == self.children.len();
            let (branch, trunk) = if is_last {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            let trunk = if depth < DEEPEST { trunk } else { "" };
            child.add_rows(
                &format!("{inherited}{branch}"),
                &format!("{inherited}{trunk}"),
                depth + 1,
                rows,
            );
        }
    }
}
