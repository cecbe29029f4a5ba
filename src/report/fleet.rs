//! Joins the reports of several clusters into one. Each object, command and gap of those says
//! which cluster it is of.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Printer;
use super::build::Builder;
use super::wire::{self, Report};
use crate::analysis::{Analysis, Exit, Request};
use crate::api::{Depth, Discovery, Time};
use crate::plan::Plan;
use crate::snapshot::{Snapshot, Source, View};

/// The answers of a fleet, as they come in.
pub struct FleetReport {
    /// The report on no cluster at all, which has the mode.
    joined: Report,
    allows_gaps: bool,
    /// By context: its report and the command that asks it alone, or why it gave no answer.
    answers: BTreeMap<String, Result<(Report, Option<String>), String>>,
}

impl FleetReport {
    pub fn new(request: &Request, is_of_leftovers: bool) -> Self {
        let nothing = Arc::new(Discovery::new(Vec::new(), Vec::new(), true, None));
        let nothing = Snapshot::new(Source::Cluster, nothing, Time::of_this_machine());
        let mut empty = Analysis::new(&View::new(&nothing, Depth::Cached), request);
        empty.leftovers = is_of_leftovers.then(Vec::new);
        Self {
            joined: Builder::new(Vec::new(), &[]).report(&empty, &Plan::default(), None),
            allows_gaps: request.allow_gaps,
            answers: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, printer: &Printer, context: &str, analysis: &Analysis, order: &Plan) {
        let invocation = &printer.invocation;
        let builder = Builder::new(
            invocation.connection_flags.clone(),
            &invocation.kubeconfig_flags,
        );
        let report = builder.on(context).report(analysis, order, None);
        let mode = invocation.mode_flag.iter().chain(&invocation.cascade_flag);
        let command = invocation.repeated_with(&report, &Vec::from_iter(mode.map(String::as_str)));
        self.answers
            .insert(context.to_owned(), Ok((report, command)));
    }

    pub fn add_silent(&mut self, context: &str, reason: &str) {
        self.answers
            .insert(context.to_owned(), Err(reason.to_owned()));
    }

    pub fn has_any_answer(&self) -> bool {
        self.answers.values().any(Result::is_ok)
    }

    pub(super) fn finish(self) -> (Report, Exit) {
        // With no answer at all, there is no verdict that gaps could be left out of.
        let silence = if self.allows_gaps && self.has_any_answer() {
            Exit::Clear
        } else {
            Exit::Unseen
        };
        let mut joined = Report {
            stands_despite_gaps: false,
            ..self.joined
        };
        for (context, answer) in self.answers {
            let mut cluster = wire::ClusterAnswer {
                context: context.clone(),
                exit_code: silence as u8,
                time: None,
                now: None,
                command: None,
            };
            match answer {
                Ok((report, command)) => {
                    (cluster.time, cluster.now) = (Some(report.time.clone()), Some(report.now));
                    (cluster.exit_code, cluster.command) = (report.exit_code, command);
                    join(&mut joined, report, &context);
                }
                Err(reason) => joined.gaps.push(wire::Gap {
                    sentence: format!("could not read anything on {context}: {reason}"),
                    context: Some(context),
                    what: "anything".to_owned(),
                    reason,
                    is_of_other_cluster: false,
                    command: None,
                }),
            }
            joined.clusters.push(cluster);
        }

        if let Some(earliest) = joined
            .clusters
            .iter()
            .filter_map(|cluster| cluster.now)
            .min()
        {
            (joined.now, joined.time) = (earliest, earliest.to_string());
        }
        if let Some(leftovers) = &mut joined.leftovers {
            leftovers.sort_by(|one, other| one.code.cmp(&other.code));
        }
        let has = |exit: &Exit| joined.clusters.iter().any(|it| it.exit_code == *exit as u8);
        let exit = [Exit::Stuck, Exit::Unseen]
            .into_iter()
            .find(has)
            .unwrap_or(Exit::Clear);
        joined.exit_code = exit as u8;
        (joined, exit)
    }
}

fn join(joined: &mut Report, mut report: Report, context: &str) {
    fn add<T>(all: &mut Option<Vec<T>>, more: Option<Vec<T>>) {
        all.iter_mut()
            .zip(more)
            .for_each(|(all, more)| all.extend(more));
    }
    for cause in report
        .targets
        .iter_mut()
        .flat_map(|target| &mut target.causes)
    {
        // A hub and its spoke may both report one cause, and the report says where each is.
        let place = format!("on {}, ", cause.context.as_deref().unwrap_or_default());
        if let Some(summary) = cause.summary.strip_prefix(&place) {
            cause.summary = summary.to_owned();
        }
        cause.key.by_words(&cause.summary);
    }
    for gap in &mut report.gaps {
        gap.sentence = format!("on {context}, {}", gap.sentence);
    }
    for note in &mut report.notes {
        note.text = format!("on {context}, {}", note.text);
    }
    for stage in report.order.iter_mut().flatten() {
        stage.summary = format!("{}, on {context}", stage.summary);
    }
    joined.targets.extend(report.targets);
    joined.terminating.extend(report.terminating);
    joined.warnings.extend(report.warnings);
    joined.gaps.extend(report.gaps);
    joined.notes.extend(report.notes);
    joined.predicted_losses.extend(report.predicted_losses);
    add(&mut joined.leftovers, report.leftovers);
    add(&mut joined.stays_behind, report.stays_behind);
    add(&mut joined.would_delete, report.would_delete);
    add(&mut joined.may_delete, report.may_delete);
    add(&mut joined.order, report.order);
}
