//! JUnit XML: a test case for each target and each warning, and one for the gaps.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::text::{headline, recommendation};
use super::wire::{Object, Report, State, Target};
use crate::text::inert;

pub fn render(report: &Report, fail_on_warning: bool) -> anyhow::Result<String> {
    let mut suite = TestSuite::new("why-stuck");
    suite.add_test_cases(report.targets.iter().map(target));
    for warning in report.all_warnings() {
        let mut status = if fail_on_warning {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        } else {
            TestCaseStatus::skipped()
        };
        status.set_type(warning.code.as_str()).set_message(inert(&warning.summary));
        suite.add_test_case(case(&warning.object, &warning.code, status));
    }
    // Also keeps the suite from being empty, which some CI systems count as a failure.
    let mut status = match report.exit_code {
        _ if report.gaps.is_empty() => TestCaseStatus::success(),
        3 => TestCaseStatus::non_success(NonSuccessKind::Error),
        _ => TestCaseStatus::skipped(),
    };
    status
        .set_message("not everything could be read")
        .set_description(lines(report.gaps.iter().map(|gap| format!("{}: {}", gap.what, gap.reason))));
    suite.add_test_case(TestCase::new("everything that matters could be read", status));
    let order = report.order.iter().flatten().flat_map(|wave| wave.commands.iter().cloned());
    suite.set_system_out(lines([headline(report)].into_iter().chain(report.notes.iter().cloned()).chain(order)));
    let mut junit = quick_junit::Report::new("kubectl why-stuck");
    junit.add_test_suite(suite);
    Ok(junit.to_string()?)
}

fn target(target: &Target) -> TestCase {
    let mut status = match target.state {
        _ if target.fails() => TestCaseStatus::non_success(NonSuccessKind::Failure),
        State::Unknown | State::Stuck | State::WouldHang | State::MayHang => TestCaseStatus::skipped(),
        _ => TestCaseStatus::success(),
    };
    let first = target.causes.first();
    let details = target.causes.iter().flat_map(|cause| {
        let evidence = cause.evidence.iter().cloned().chain(recommendation(cause)).map(|line| format!("  {line}"));
        [format!("{}: {}: {}", cause.code, cause.object.label, cause.summary)].into_iter().chain(evidence)
    });
    status
        .set_type(first.map_or(target.state.to_string(), |cause| cause.code.clone()))
        .set_message(inert(
            &first.map_or(target.state.to_string(), |cause| format!("{}: {}", target.state, cause.summary)),
        ))
        .set_description(lines(details));
    case(&target.object, "deletion", status)
}

fn case(object: &Object, class: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(inert(&object.label), status);
    case.set_classname(class);
    if let Some((file, line)) = object.file.as_ref().zip(object.line) {
        case.extra.extend([("file".into(), inert(file).into()), ("line".into(), line.to_string().into())]);
    }
    case
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| inert(&line) + "\n").collect()
}
