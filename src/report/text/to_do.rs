//! The numbered list that ends a report: what to do, as whole commands, in an order that does no
//! harm.
//!
//! 1. Precautions come first, since every later item may let the deletion go on: keep the data, and
//!    delete the objects whose clean-up would otherwise come too late.
//! 2. Then comes what has to be done by hand. A cause that will block next goes before one that
//!    blocks now, because fixing the present one sets the rest of the deletion going.
//! 3. All that `--fix` or `--teardown` can do is one last item. People paste the last line without
//!    reading, and those two show their plan and ask first.
//!
//! The list never has the command of a last resort.

use foldhash::HashSet;

use super::causes::MOST_CAUSES;
use super::groups::{CauseGroup, marks};
use super::page::{CAUTION, FAINT, PLAIN, Page, STRONG};
use super::room::Room;
use super::{Sources, release};
use crate::change::Command;
use crate::plan::SuggestedFix;
use crate::report::wire::{Level, Remedy, ReportMode, Warning};
use crate::snapshot::Source;
use crate::text::{capitalised, count, some_of};

/// One item shows no more commands than this without `-v 1`.
const MOST_COMMANDS: usize = 3;
/// Causes that are not shown are named in an item that also frees them, up to this many causes.
const MOST_MARKS: usize = 12;
/// So many of the targets that an order leaves out are named without `-v 1`.
const MOST_LEFT_OUT: usize = 3;
const ASKS_FIRST: &str = "shows its plan and asks first";

/// One number of the list.
#[derive(Default)]
struct ToDo(Vec<ToDoLine>);

enum ToDoLine {
    Text(String),
    Risk(String),
    Command(String),
}

impl ToDo {
    fn say(&mut self, text: String) {
        self.0.push(ToDoLine::Text(text));
    }

    fn add_commands(&mut self, commands: impl IntoIterator<Item = String>) {
        let mut commands = commands.into_iter().peekable();
        // The sentence before a command leads to it.
        if let (Some(ToDoLine::Text(text)), Some(_)) = (self.0.last_mut(), commands.peek())
            && let Some(sentence) = text.strip_suffix('.')
        {
            *text = format!("{sentence}:");
        }
        self.0.extend(commands.map(ToDoLine::Command));
    }

    /// `For [1], scale the controller up.`, and its risk.
    fn describe(&mut self, remedy: &Remedy, marks: &str) {
        self.say(format!("For {marks}, {}.", remedy.summary));
        self.add_risks([remedy]);
    }

    /// Each risk that the item does not have yet.
    fn add_risks<'r>(&mut self, remedies: impl IntoIterator<Item = &'r Remedy>) {
        let told = self.0.iter().filter_map(|line| match line {
            ToDoLine::Risk(risk) => Some(risk.as_str()),
            ToDoLine::Text(_) | ToDoLine::Command(_) => None,
        });
        let mut told: HashSet<&str> = told.collect();
        let mut risks = Vec::new();
        for risk in remedies
            .into_iter()
            .filter_map(|remedy| remedy.loses.as_deref())
        {
            if told.insert(risk) {
                risks.push(ToDoLine::Risk(risk.to_owned()));
            }
        }
        drop(told);
        self.0.extend(risks);
    }
}

struct ToDoList<'s> {
    sources: &'s Sources<'s>,
    room: Room,
    most_commands: usize,
    most_causes: usize,
    most_left_out: usize,
    /// Whether it gives the plain kubectl commands for what `--fix` would do.
    shows_fix_by_hand: bool,
    items: Vec<ToDo>,
}

pub fn write(page: &mut Page, sources: &Sources<'_>, room: Room) {
    let report = sources.report;
    let mut list = ToDoList {
        sources,
        room,
        most_commands: page.limit(MOST_COMMANDS),
        most_causes: page.limit(MOST_CAUSES),
        most_left_out: page.limit(MOST_LEFT_OUT),
        // Whoever has the cluster of a snapshot may not have this plugin. With `-v 1`, each cause
        // has them already.
        shows_fix_by_hand: report.source == Source::Saved && !page.style.everything,
        items: Vec::new(),
    };
    list.add_precautions();
    list.add_causes_by_hand();
    list.add_fix();
    list.add_order();
    list.add_uninstall();

    page.section();
    if report.only_namespace().is_some() && report.targets.is_empty() {
        page.say(
            0,
            "Add -A to look in all namespaces, or -n NAME to look in another.",
        );
    }
    if page.style.everything {
        last_resort(page, sources);
    }
    let heading = match list.items.len() {
        0 => return,
        1 => "Do this",
        _ if report.has_order() && !report.gaps.is_empty() => {
            "Do this, in this order, based on what could be read"
        }
        _ => "Do this, in this order",
    };
    let hides_something =
        !page.style.everything && sources.groups.iter().any(|group| !group.first.is_benign());
    let hint = if hides_something {
        " (-v 1 adds evidence and last resorts)"
    } else {
        ""
    };
    page.prose(0, &[(heading, STRONG), (hint, FAINT), (":", STRONG)]);
    print(page, &list.items);
}

fn print(page: &mut Page, items: &[ToDo]) {
    for (item, number) in items.iter().zip(1..) {
        let number = format!("{number}. ");
        let indent = 2 + number.len();
        for (place, line) in item.0.iter().enumerate() {
            match line {
                ToDoLine::Text(text) if place == 0 => {
                    page.hanging(2, indent, &[(&number, STRONG), (text, PLAIN)])
                }
                ToDoLine::Text(text) => page.hanging(indent, indent, &[(text, PLAIN)]),
                ToDoLine::Risk(risk) => page.hanging(
                    indent,
                    indent,
                    &[("Risk: ", CAUTION), (risk, PLAIN), (".", PLAIN)],
                ),
                ToDoLine::Command(command) => page.command(indent, command),
            }
        }
    }
}

fn last_resort(page: &mut Page, sources: &Sources<'_>) {
    let finalizers = &sources.suggestion.last_resort;
    if finalizers.is_empty() {
        return;
    }
    let mut flags = vec!["--fix", "--force"];
    flags.extend(
        finalizers
            .iter()
            .flat_map(|name| ["--finalizer", name.as_str()]),
    );
    if let Some(command) = sources.invocation.repeated_with(sources.report, &flags) {
        page.say(
            0,
            &format!("The last resort for all objects, at the risks given above. It {ASKS_FIRST}:"),
        );
        page.command(2, &command);
        page.paragraph();
    }
}

/// Whether `--fix` takes a step for this cause. Objects with one cause may be in several groups, of
/// which some need more.
fn is_fixed(suggestion: &SuggestedFix, group: &CauseGroup<'_>) -> bool {
    let is_automatic =
        automatic_remedy(group).is_some_and(|(_, remedy)| remedy.level <= Level::Force);
    is_automatic && suggestion.fixes.contains(&group.first.key)
}

/// The least harmful remedy that is no last resort.
fn best_remedy<'r>(group: &CauseGroup<'r>) -> Option<(usize, &'r Remedy)> {
    group
        .first
        .remedies
        .iter()
        .enumerate()
        .find(|(_, remedy)| remedy.level != Level::Override)
}

impl<'s> ToDoList<'s> {
    /// Adds as few commands as cover all the objects of these remedies.
    fn add_merged_commands<'c>(
        &self,
        item: &mut ToDo,
        commands: impl Iterator<Item = &'c Command>,
    ) {
        let merged = Command::merged(commands);
        if merged.len() > self.most_commands {
            let (shown, all) = (self.most_commands, count(merged.len(), "command"));
            item.say(format!(
                "These are the first {shown} of {all}; -v 1 lists all."
            ));
        }
        let flags = &self.sources.report.connection_flags;
        item.add_commands(
            merged
                .iter()
                .take(self.most_commands)
                .map(|command| command.render(flags)),
        );
    }

    fn add_precautions(&mut self) {
        let report = self.sources.report;
        // The data is made safe before any delete, which could destroy it.
        let (about_data, others): (Vec<&Warning>, Vec<&Warning>) = report
            .all_warnings()
            .partition(|warning| warning.data_at_risk.is_some());
        for warnings in [about_data, others] {
            let precautions: Vec<&Remedy> = warnings
                .iter()
                .filter_map(|warning| warning.precaution.as_ref())
                .collect();
            let (runnable, forbidden): (Vec<&Remedy>, Vec<&Remedy>) = precautions
                .into_iter()
                .partition(|remedy| remedy.command_words.is_some());
            for precautions in [forbidden, runnable] {
                self.items.extend(self.precautions(&precautions));
            }
        }
    }

    /// One item for the same precaution on several objects.
    fn precautions(&self, precautions: &[&Remedy]) -> Option<ToDo> {
        let first = precautions.first()?;
        let mut item = ToDo::default();
        item.say(format!("{}.", capitalised(&first.summary)));
        if precautions
            .iter()
            .any(|other| other.summary != first.summary)
        {
            item.say(format!("The same goes for {} more.", precautions.len() - 1));
        }
        item.add_risks(precautions.iter().copied());
        self.add_merged_commands(
            &mut item,
            precautions
                .iter()
                .filter_map(|remedy| remedy.command_words.as_ref()),
        );
        Some(item)
    }

    /// The causes that are shown, and that neither `--fix` nor a printed order takes care of.
    fn add_causes_by_hand(&mut self) {
        let Sources {
            report,
            groups,
            suggestion,
            ..
        } = self.sources;
        let is_left_out_of_order = |group: &CauseGroup<'_>| {
            group
                .blocked
                .iter()
                .chain(&group.waiting)
                .any(|object| report.left_out_of_order.contains(object))
        };
        let mut by_hand: Vec<&CauseGroup<'_>> = groups
            .iter()
            .take(self.most_causes.max(MOST_MARKS))
            .collect();
        by_hand.retain(|group| {
            !is_fixed(suggestion, group) && (!report.has_order() || is_left_out_of_order(group))
        });
        // What `--fix` cannot do yet may be waiting for the rest.
        by_hand.sort_by_key(|group| {
            (
                suggestion.withheld.contains_key(&group.first.key),
                !group.is_latent,
            )
        });
        // Two errors of one controller may come down to the same advice.
        let advice = |group: &CauseGroup<'s>| {
            let remedy = best_remedy(group)
                .map(|(_, remedy)| remedy)
                .filter(|remedy| remedy.level == Level::Manual);
            remedy
                .map(|remedy| (&remedy.summary, &remedy.loses, &remedy.command))
                .ok_or(group.number)
        };
        for alike in alike_by(&by_hand, advice) {
            if alike.iter().any(|group| group.number <= self.most_causes) {
                self.items.extend(self.by_hand(&alike));
                self.items.extend(self.next_step(&alike));
            }
        }
    }

    fn by_hand(&self, alike: &[&CauseGroup<'_>]) -> Option<ToDo> {
        let group = alike.first()?;
        let mut item = ToDo::default();
        let mark = marks(alike.iter().copied());
        let Some((place, remedy)) = best_remedy(group) else {
            let last_resort = group.first.remedies.first()?;
            item.say(format!(
                "For {mark}, there is no harmless fix. As a last resort, {}; -v 1 has the command.",
                last_resort.summary
            ));
            item.0.extend(last_resort.loses.clone().map(ToDoLine::Risk));
            return Some(item);
        };
        let is_automatic = remedy.level != Level::Manual;
        // The steps of the fix have just said why they were not taken.
        if is_automatic && self.sources.report.mode == ReportMode::Fix {
            return None;
        }
        if let Some(why) = self
            .sources
            .suggestion
            .withheld
            .get(&group.first.key)
            .filter(|_| is_automatic)
        {
            item.say(format!("For {mark}, --fix cannot help yet: {why}."));
            return Some(item);
        }
        item.describe(remedy, &mark);
        // A step of `--fix` is not offered by hand, where no plan and no guard would come with it.
        // And where nothing is wrong, nothing has to be run.
        if is_automatic {
            item.say(
                "Once the deletion hangs, --fix can do that, with --force if need be.".to_owned(),
            );
        } else if !group.first.is_benign() {
            let remedies = alike
                .iter()
                .flat_map(|group| &group.causes)
                .filter_map(|cause| cause.remedies.get(place));
            item.add_risks(remedies.clone());
            self.add_merged_commands(
                &mut item,
                remedies.filter_map(|remedy| remedy.command_words.as_ref()),
            );
        }
        self.add_alternatives(&mut item, group, place);
        Some(item)
    }

    /// What has to follow the remedy for these causes, if anything does.
    fn next_step(&self, alike: &[&CauseGroup<'_>]) -> Option<ToDo> {
        let causes = alike.iter().flat_map(|group| &group.causes);
        let steps = causes
            .flat_map(|cause| &cause.remedies)
            .filter(|remedy| remedy.is_next_step);
        let mut item = ToDo::default();
        item.say(format!(
            "Once that is fixed, {}.",
            steps.clone().next()?.summary
        ));
        item.add_risks(steps.clone());
        self.add_merged_commands(
            &mut item,
            steps.filter_map(|step| step.command_words.as_ref()),
        );
        Some(item)
    }

    /// They stand before the item's commands, so that the last line stays a command.
    fn add_alternatives(&self, item: &mut ToDo, group: &CauseGroup<'_>, chosen: usize) {
        let others = group
            .first
            .remedies
            .iter()
            .skip(chosen + 1)
            .filter(|remedy| remedy.level != Level::Override && !remedy.is_next_step);
        let mut alternatives = Vec::new();
        for other in others.filter(|_| self.room.alternatives) {
            let risk = other
                .loses
                .as_ref()
                .map(|loses| format!(", but then {loses}"))
                .unwrap_or_default();
            alternatives.push(ToDoLine::Text(format!(
                "(You could also {}{risk}.)",
                other.summary
            )));
        }
        let first_command = item
            .0
            .iter()
            .position(|line| matches!(line, ToDoLine::Command(_)));
        let place = first_command.unwrap_or(item.0.len());
        item.0.splice(place..place, alternatives);
    }

    fn add_fix(&mut self) {
        let Sources {
            report,
            groups,
            suggestion,
            invocation,
        } = self.sources;
        let fixed: Vec<&CauseGroup<'_>> = groups
            .iter()
            .filter(|group| is_fixed(suggestion, group))
            .collect();
        if fixed.is_empty() {
            return;
        }
        let mut item = ToDo::default();
        let (shown, not_shown): (Vec<&CauseGroup<'_>>, Vec<&CauseGroup<'_>>) = fixed
            .iter()
            .partition(|group| group.number <= self.most_causes);
        // Causes for which `--fix` does the same thing, at the same risk, share a sentence.
        let words = |group: &CauseGroup<'s>| {
            automatic_remedy(group).map(|(place, remedy)| (place, &remedy.summary, &remedy.loses))
        };
        for alike in alike_by(&shown, words) {
            let Some((group, (place, remedy))) = alike
                .first()
                .and_then(|group| Some((group, automatic_remedy(group)?)))
            else {
                continue;
            };
            item.describe(remedy, &marks(alike.iter().copied()));
            let withheld = alike
                .iter()
                .find_map(|group| suggestion.withheld.get(&group.first.key));
            if let Some(why) = withheld {
                item.say(format!("That leaves some objects out: {why}."));
            } else if self.shows_fix_by_hand {
                let causes = alike.iter().flat_map(|group| &group.causes);
                self.add_merged_commands(
                    &mut item,
                    causes.filter_map(|cause| cause.remedies.get(place)?.command_words.as_ref()),
                );
            } else if fixed.len() == 1 {
                self.add_alternatives(&mut item, group, place);
            }
        }
        let also = if not_shown.is_empty() {
            String::new()
        } else {
            format!(
                "frees {}{}, and ",
                marks(not_shown),
                if shown.is_empty() { "" } else { " too" }
            )
        };
        let flags: &[&str] = if suggestion.needs_force {
            &["--fix", "--force"]
        } else {
            &["--fix"]
        };
        let subject = match (report.source != Source::Cluster, self.shows_fix_by_hand) {
            (_, true) => "Or run this against the cluster. It",
            (true, false) => "Run this against the cluster. It",
            (false, false) if fixed.len() > 1 => "This command does those steps. It",
            (false, false) => "This",
        };
        match invocation.repeated_with(report, flags) {
            Some(command) => {
                item.say(format!("{subject} {also}{ASKS_FIRST}."));
                item.add_commands([command]);
            }
            None => item.say(format!(
                "To have that done, ask the cluster about these objects \
                                      with {}. That {also}{ASKS_FIRST}.",
                flags.join(" ")
            )),
        }
        self.items.push(item);
    }

    /// The order in which `--preflight` has found that the deletes work.
    fn add_order(&mut self) {
        let Sources {
            report, invocation, ..
        } = self.sources;
        let Some(stages) = report.order.as_ref().filter(|stages| !stages.is_empty()) else {
            return;
        };
        let teardown = invocation.as_teardown(report);
        for (place, stage) in stages.iter().enumerate() {
            let mut item = ToDo::default();
            item.say(format!("Delete {}.", stage.summary));
            if place == 0 && teardown.is_some() {
                item.say(
                    "(The last command does the kubectl deletes for you, if you prefer.)"
                        .to_owned(),
                );
            }
            item.add_commands(stage.commands.iter().cloned());
            self.items.push(item);
        }
        self.add_left_out_of_order();
        if let Some(command) = teardown {
            let mut item = ToDo::default();
            item.say(format!(
                "Or run this in place of those deletes. It {ASKS_FIRST}."
            ));
            item.add_commands([command]);
            self.items.push(item);
        }
    }

    /// Whoever has run an order takes the job for done, unless told what is left.
    fn add_left_out_of_order(&mut self) {
        let report = self.sources.report;
        if report.left_out_of_order.is_empty() {
            return;
        }
        let targets = report.targets.iter().map(|target| &target.object);
        let left_out = targets.filter(|object| report.left_out_of_order.contains(object));
        let mut item = ToDo::default();
        item.say(format!(
            "Keep {} of the {}, for which no safe order was found: {}.",
            report.left_out_of_order.len(),
            count(report.targets.len(), "target"),
            some_of(left_out.map(|object| &object.label), self.most_left_out)
        ));
        item.say("Ask again once the causes and warnings above are dealt with.".to_owned());
        self.items.push(item);
    }

    fn add_uninstall(&mut self) {
        if let Some(uninstall) = release::unfinished_uninstall(self.sources.report) {
            let mut item = ToDo::default();
            item.say(
                "Unless Helm is still running, fix whatever stopped it, and let it finish."
                    .to_owned(),
            );
            item.add_commands([uninstall.to_owned()]);
            self.items.push(item);
        }
    }
}

/// The remedy that `--fix` takes: the one at the lowest level.
fn automatic_remedy<'r>(group: &CauseGroup<'r>) -> Option<(usize, &'r Remedy)> {
    group
        .first
        .remedies
        .iter()
        .enumerate()
        .min_by_key(|(_, remedy)| remedy.level)
}

/// Puts together the groups with the same key, and keeps their order.
fn alike_by<'g, 'r, K: PartialEq>(
    groups: &[&'g CauseGroup<'r>],
    key: impl Fn(&CauseGroup<'r>) -> K,
) -> Vec<Vec<&'g CauseGroup<'r>>> {
    let mut alike: Vec<Vec<&CauseGroup<'r>>> = Vec::new();
    for group in groups {
        match alike
            .iter_mut()
            .find(|known| known.iter().all(|other| key(other) == key(group)))
        {
            Some(known) => known.push(group),
            None => alike.push(vec![group]),
        }
    }
    alike
}
