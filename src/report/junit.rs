//! JUnit XML: a test case for the verdict, for each target and each warning, and for the gaps. A
//! run that writes adds one for each clean-up that it skipped, and each object that stays behind,
//! came back or went unannounced.
//!
//! GitLab shows only the text inside a case's own status, and merges cases of the same name and
//! class.

use foldhash::{HashMap, HashSet};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::text::{headline, of_target, recommendation};
use super::wire::{LeftoverItem, Object, ObjectNote, Report, ReportMode, State, Target};
use crate::text::inert;

pub fn render(report: &Report) -> anyhow::Result<String> {
    let mut cases = vec![verdict(report)];
    cases.extend(report.targets.iter().map(|one| target(one, report.mode)));
    if report.mode == ReportMode::Leftovers {
        cases.extend(report.all_leftovers().iter().map(leftover));
    }
    let mut seen = HashSet::default();
    for warning in report
        .all_warnings()
        .filter(|warning| seen.insert((&warning.code, &warning.object, &warning.summary)))
    {
        let mut status = if warning.fails {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        } else {
            TestCaseStatus::skipped()
        };
        status
            .set_type(warning.code.as_str())
            .set_message(inert(&warning.summary))
            .set_description(inert(&warning.summary));
        cases.push(case(&warning.object, &warning.code, status));
    }
    if let Some(account) = report.any_account() {
        cases.extend(
            account
                .skipped_clean_up
                .iter()
                .map(|one| remark(one, "skipped-clean-up")),
        );
        cases.extend(
            account
                .stays_behind
                .iter()
                .map(|one| remark(one, "stays-behind")),
        );
        for (class, objects) in [
            ("came-back", &account.came_back),
            ("unannounced", &account.unannounced),
        ] {
            cases.extend(objects.iter().map(|it| {
                case(
                    it,
                    class,
                    TestCaseStatus::non_success(NonSuccessKind::Failure),
                )
            }));
        }
    }
    let mut status = match report.exit_code {
        _ if report.gaps.is_empty() => TestCaseStatus::success(),
        3 => TestCaseStatus::non_success(NonSuccessKind::Error),
        _ => TestCaseStatus::skipped(),
    };
    status
        .set_message("not everything could be read")
        .set_description(lines(
            report
                .gaps
                .iter()
                .map(|gap| format!("{}: {}", gap.what, gap.reason)),
        ));
    cases.push(TestCase::new(
        "everything that matters could be read",
        status,
    ));
    tell_apart(&mut cases);
    let mut suite = TestSuite::new("why-stuck");
    suite.add_test_cases(cases).set_system_out(summary(report));
    let mut junit = quick_junit::Report::new("kubectl why-stuck");
    junit.add_test_suite(suite);
    serialised(&junit)
}

/// quick-junit counts the skipped cases on `<testsuites>` too. The schema of Jenkins' xUnit plugin
/// allows that count only on a `<testsuite>`.
fn serialised(junit: &quick_junit::Report) -> anyhow::Result<String> {
    let count = format!(" skipped=\"{}\"", junit.skipped);
    Ok(junit.to_string()?.replacen(&count, "", 1))
}

fn summary(report: &Report) -> String {
    let commands = report
        .order
        .iter()
        .flatten()
        .flat_map(|stage| stage.commands.iter().cloned());
    let order = report
        .has_order()
        .then(|| "This order works:".to_owned())
        .into_iter()
        .chain(commands);
    let notes = report.notes.iter().map(|note| format!("note: {note}"));
    let deleted = report
        .any_account()
        .into_iter()
        .flat_map(|account| &account.deleted);
    let deleted = deleted.map(|object| format!("deleted {}", object.label));
    let stopped = report
        .fix
        .iter()
        .flat_map(|fix| &fix.stopped)
        .map(|why| format!("stopped: {why}"));
    let cluster = report
        .fix
        .iter()
        .map(|fix| format!("server: {}", fix.server));
    lines(
        [headline(report)]
            .into_iter()
            .chain(cluster)
            .chain(stopped)
            .chain(order)
            .chain(notes)
            .chain(deleted),
    )
}

fn verdict(report: &Report) -> TestCase {
    let mut status = match report.exit_code {
        1 => TestCaseStatus::non_success(NonSuccessKind::Failure),
        0 if !report.has_order() => TestCaseStatus::success(),
        // A case that passes has no text.
        _ => TestCaseStatus::skipped(),
    };
    status
        .set_message(inert(&headline(report)))
        .set_description(summary(report));
    TestCase::new("the verdict", status)
}

fn tell_apart(cases: &mut [TestCase]) {
    let mut times: HashMap<_, usize> = HashMap::default();
    for case in cases {
        let time = times
            .entry((
                case.classname.as_deref().map(str::to_owned),
                case.name.as_str().to_owned(),
            ))
            .or_default();
        *time += 1;
        if *time > 1 {
            case.name = format!("{} ({time})", case.name.as_str()).into();
        }
    }
}

fn target(target: &Target, mode: ReportMode) -> TestCase {
    let mut status = match target.state {
        _ if target.fails() => TestCaseStatus::non_success(NonSuccessKind::Failure),
        State::Live | State::Terminating if matches!(mode, ReportMode::Teardown) => {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        }
        State::Unknown | State::Stuck | State::WouldHang | State::MayHang => {
            TestCaseStatus::skipped()
        }
        _ => TestCaseStatus::success(),
    };
    let first = target.causes.first();
    let details = target.causes.iter().flat_map(|cause| {
        let evidence = cause
            .evidence
            .iter()
            .map(ToString::to_string)
            .chain(recommendation(cause))
            .map(|line| format!("  {line}"));
        [format!(
            "{}: {}: {}",
            cause.code, cause.object.label, cause.summary
        )]
        .into_iter()
        .chain(evidence)
    });
    status
        .set_type(first.map_or(target.state.to_string(), |cause| cause.code.clone()))
        .set_message(inert(&first.map_or(target.state.to_string(), |cause| {
            format!("{}: {}", target.state, cause.summary)
        })))
        .set_description(lines(
            [of_target(target, mode)]
                .into_iter()
                .chain(target.hints.clone())
                .chain(details),
        ));
    case(&target.object, "deletion", status)
}

fn leftover(leftover: &LeftoverItem) -> TestCase {
    let ids = leftover.external.iter().map(ToString::to_string);
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status
        .set_type(leftover.code.as_str())
        .set_message(inert(&leftover.summary))
        .set_description(lines([leftover.summary.clone()].into_iter().chain(ids)));
    case(&leftover.object, &leftover.code, status)
}

fn remark(remark: &ObjectNote, class: &str) -> TestCase {
    let mut status = TestCaseStatus::skipped();
    status
        .set_type(class)
        .set_message(inert(&remark.summary))
        .set_description(inert(&remark.summary));
    case(&remark.object, class, status)
}

fn case(object: &Object, class: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(inert(&object.label), status);
    case.set_classname(class);
    let file = object
        .file
        .as_deref()
        .map(|file| ("file".into(), inert(file).into()));
    let line = object
        .line
        .map(|line| ("line".into(), line.to_string().into()));
    case.extra.extend(file.into_iter().chain(line));
    case
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| inert(&line) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_suite_counts_the_skipped_cases() {
        let mut suite = TestSuite::new("suite");
        suite.add_test_case(TestCase::new("case", TestCaseStatus::skipped()));
        let mut junit = quick_junit::Report::new("all");
        junit.add_test_suite(suite);
        let xml = serialised(&junit).unwrap();
        let (root, suite) = xml.split_once("<testsuite ").unwrap();
        assert!(
            !root.contains("skipped") && suite.contains(r#"skipped="1""#),
            "{xml}"
        );
    }

    #[test]
    fn no_two_cases_have_the_same_name_and_class() {
        let mut cases = ["deletion", "leftover", "deletion"].map(|class| {
            let mut case = TestCase::new("pod/web", TestCaseStatus::success());
            case.set_classname(class);
            case
        });
        tell_apart(&mut cases);
        assert_eq!(
            cases.each_ref().map(|case| case.name.as_str()),
            ["pod/web", "pod/web", "pod/web (2)"]
        );
    }
}
