//! From the flags as they were typed to validated options.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum as _;

use super::flags::{Cascade, Cli, DryRunAt, FailOn, STUCK_AFTER};
use super::manifests::{self, ManifestInput};
use crate::analysis::{FailingWarnings, OperatorName, Question, Request, Selection};
use crate::api::{Name, ORPHAN, Selector, Span};
use crate::change::PropagationPolicy;
use crate::execute::{DryRun, Options};
use crate::model::{Reach, Settings};
use crate::plan::FixPolicy;
use crate::report::{Invocation, Printer};
use crate::snapshot::Snapshot;

/// The variable with which a shared host forbids every write.
const READ_ONLY: &str = "KUBECTL_WHY_STUCK_READ_ONLY";

/// The request, and the snapshot to answer it from if manifests stand for the cluster.
pub fn request(cli: &Cli) -> anyhow::Result<(Request, Option<Snapshot>)> {
    ensure!(
        cli.readers_of_stdin() <= 1,
        "standard input can be read only once; put the objects in a file"
    );
    ensure!(
        cli.save.as_deref() != Some(Path::new("-")),
        "--save needs a file, as the report goes to standard output"
    );
    let namespace = cli
        .connection
        .namespace
        .as_deref()
        .filter(|name| !name.is_empty());
    let ManifestInput {
        targets,
        revision,
        snapshot,
    } = manifests::read(cli, namespace)?;
    let selection = match targets {
        Some(targets) => Selection::Manifests(targets),
        None => match (
            &cli.operator,
            selection(&cli.targets, cli.selector.clone())?,
        ) {
            (Some(name), _) => Selection::Operator(OperatorName {
                name: name.clone(),
                with_crds: cli.crds,
            }),
            (None, Selection::Overview) if !cli.release.is_empty() => Selection::Named(Vec::new()),
            (None, selection) => selection,
        },
    };
    let predicts = cli.preflight || cli.teardown;
    let far = predicts || cli.all_namespaces;
    let selection = super::cloud::selection(cli, selection)?;
    let request = Request {
        selection,
        releases: cli.release.clone(),
        older_than: cli.older_than.map(Span::from),
        namespace: namespace.map(Name::from),
        all_namespaces: cli.all_namespaces,
        question: if predicts {
            Question::Preflight(match cli.cascade {
                None | Some(Cascade::Background) => PropagationPolicy::Background,
                Some(Cascade::Foreground) => PropagationPolicy::Foreground,
                Some(Cascade::Orphan) => PropagationPolicy::Orphan,
            })
        } else {
            Question::Diagnosis
        },
        settings: Settings {
            stuck_after: cli.stuck_after.into(),
            blames_slowness: true,
            probes: !cli.no_probe,
            logs: !cli.no_logs && !cli.is_offline(),
            is_offline: cli.is_offline(),
            reach: if far {
                Reach::Everywhere
            } else {
                Reach::AsNeeded
            },
        },
        except: cli
            .except
            .iter()
            .map(|value| excepted(value))
            .collect::<anyhow::Result<_>>()?,
        exclude: cli.exclude.clone(),
        ignore: cli.ignore.clone(),
        allow_gaps: cli.allow_gaps,
        fail_on: FailingWarnings {
            all: cli.fail_on.contains(&FailOn::Warning),
            data_loss: cli.fail_on.contains(&FailOn::DataLoss),
        },
        removal: cli.removal(),
        revision,
        writes: cli.fix || cli.teardown,
        is_replanning: false,
    };
    Ok((request, snapshot))
}

fn selection(words: &[String], selector: Option<Selector>) -> anyhow::Result<Selection> {
    let Some((first, names)) = words.split_first() else {
        return Ok(selector.map_or(Selection::Overview, Selection::Labelled));
    };
    let named = if words.iter().any(|word| word.contains('/')) {
        words
            .iter()
            .map(|word| type_and_name(word))
            .collect::<anyhow::Result<_>>()?
    } else if names.is_empty() {
        return Ok(Selection::Types(
            first.split(',').map(str::to_owned).collect(),
            selector,
        ));
    } else {
        ensure!(
            names.iter().all(|name| !name.is_empty()),
            "a name is empty; is a variable unset?"
        );
        first
            .split(',')
            .flat_map(|kind| names.iter().map(|name| (kind.to_owned(), name.clone())))
            .collect()
    };
    ensure!(selector.is_none(), "give names or -l, not both");
    Ok(Selection::Named(named))
}

fn type_and_name(word: &str) -> anyhow::Result<(String, String)> {
    match word.split_once('/') {
        Some((kind, name)) if !kind.is_empty() && !name.is_empty() && !name.contains('/') => {
            Ok((kind.to_owned(), name.to_owned()))
        }
        _ => bail!(
            "{word:?} is not of the form TYPE/NAME; write all targets as TYPE/NAME, or one TYPE \
             and then names"
        ),
    }
}

fn excepted(value: &str) -> anyhow::Result<(String, String)> {
    type_and_name(value)
        .ok()
        .with_context(|| format!("--except takes TYPE/NAME, such as ns/shop, and not {value:?}"))
}

pub fn printer(cli: &Cli) -> Printer {
    Printer {
        format: cli.output,
        colour: cli.color,
        everything: cli.verbosity > 0,
        invocation: invocation(cli),
        columns: std::env::var("COLUMNS")
            .ok()
            .and_then(|columns| columns.parse().ok())
            .filter(|columns| *columns > 0),
        spans_namespaces: cli.all_namespaces
            && !cli.targets.iter().any(|word| word.contains('/'))
            && cli.targets.len() < 2,
    }
}

fn invocation(cli: &Cli) -> Invocation {
    let has_names = cli.targets.len() > 1 || cli.targets.iter().any(|word| word.contains('/'));
    let has_manifests = cli.manifest_source().is_some();
    let cascade = cli.cascade.and_then(|cascade| cascade.to_possible_value());
    Invocation {
        targets: target_words(cli),
        has_namespace: cli.all_namespaces || cli.connection.namespace.is_some(),
        verdict_flags: verdict_flags(cli),
        source_flags: cli
            .from
            .iter()
            .map(|path| format!("--from={}", path.display()))
            .collect(),
        lists_its_targets: has_names
            || has_manifests
            || cli.operator.is_some()
            || (!cli.release.is_empty() && cli.targets.is_empty() && cli.selector.is_none()),
        has_manifests,
        is_whole_type: !cli.targets.is_empty() && !has_names && cli.selector.is_none(),
        cascade_flag: cascade.map(|cascade| format!("--cascade={}", cascade.get_name())),
        connection_flags: cli.connection.for_printed_commands(),
        kubeconfig_flags: cli.connection.for_following("").for_printed_commands(),
        mode_flag: given_switches([
            (cli.preflight, "--preflight"),
            (cli.leftovers, "--leftovers"),
        ])
        .next(),
        has_force: cli.force,
        plan_is_on_screen: same_file::Handle::stdout()
            .is_ok_and(|out| same_file::Handle::stderr().is_ok_and(|err| out == err)),
    }
}

/// The words of the command line that choose the targets. `None` if those come from a pipe.
fn target_words(cli: &Cli) -> Option<Vec<String>> {
    let mut words = cli.targets.clone();
    for file in &cli.filename {
        if file.starts_with("/dev") || !(file.is_file() || file.is_dir()) {
            return None;
        }
        words.extend(["-f".to_owned(), file.display().to_string()]);
    }
    let mut values = vec![
        (
            "-k",
            cli.kustomize
                .as_ref()
                .map(|folder| folder.display().to_string()),
        ),
        ("-l", cli.selector.as_ref().map(ToString::to_string)),
    ];
    values.extend(
        cli.release
            .iter()
            .map(|release| ("--release", Some(release.to_string()))),
    );
    // In one word, since a name may start with a dash.
    words.extend(cli.operator.iter().map(|name| format!("--operator={name}")));
    words.extend(cli.crds.then(|| "--crds".to_owned()));
    values.extend([
        ("--older-than", cli.older_than.map(exactly)),
        ("-n", cli.connection.namespace.clone()),
    ]);
    for (flag, value) in values {
        words.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
    }
    words.extend(cli.cloud_resources.then(|| "--cloud-resources".to_owned()));
    words.extend(given_switches([
        (cli.recursive, "-R"),
        (cli.all_namespaces, "-A"),
    ]));
    Some(words)
}

/// The duration in the largest unit that loses none of its seconds.
fn exactly(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (length, unit) = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(length, _)| seconds.is_multiple_of(*length))
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

/// The flags that change a verdict, or what a write may do.
fn verdict_flags(cli: &Cli) -> Vec<String> {
    let mut flags = Vec::new();
    if cli.stuck_after != STUCK_AFTER {
        flags.push(format!("--stuck-after={}s", cli.stuck_after.as_secs()));
    }
    for (flag, values) in [
        ("--except", &cli.except),
        ("--exclude", &cli.exclude),
        ("--ignore", &cli.ignore),
    ] {
        flags.extend(values.iter().map(|value| format!("{flag}={value}")));
    }
    flags.extend(
        cli.remote
            .iter()
            .map(|(name, context)| format!("--remote={name}={context}")),
    );
    flags.extend(
        cli.catalogue
            .iter()
            .map(|path| format!("--catalogue={}", path.display())),
    );
    flags.extend(given_switches([
        (cli.no_probe, "--no-probe"),
        (cli.no_logs, "--no-logs"),
    ]));
    flags
}

fn given_switches(switches: [(bool, &str); 2]) -> impl Iterator<Item = String> {
    switches
        .into_iter()
        .filter(|(is_given, _)| *is_given)
        .map(|(_, flag)| flag.to_owned())
}

/// What the program is to do.
pub enum Mode {
    Report,
    Wait(Duration),
    Fix(FixPolicy, Options),
    Teardown(PropagationPolicy, FixPolicy, Options),
}

pub fn mode(cli: &Cli, request: &Request) -> anyhow::Result<Mode> {
    if !cli.fix && !cli.teardown {
        return Ok(if cli.wait {
            Mode::Wait(cli.timeout)
        } else {
            Mode::Report
        });
    }
    // Any value but a plain no forbids writes, so that a misspelt yes does not allow them.
    let is_read_only = std::env::var_os(READ_ONLY)
        .is_some_and(|value| !["", "0", "false"].iter().any(|no| value == *no));
    ensure!(
        !is_read_only || cli.dry_run.is_some(),
        "nothing was changed: {READ_ONLY} is set, which forbids --fix and --teardown; \
         --dry-run shows their plan"
    );
    let fix_policy = FixPolicy {
        force: cli.force,
        finalizers: cli.finalizer.clone(),
        all_finalizers: cli.all_finalizers,
        unattended: cli.yes,
        is_teardown: cli.teardown,
        by_name: request.is_by_name(),
    };
    ensure!(
        !(fix_policy.overrides_any() && request.is_overview()),
        "--finalizer and --all-finalizers need targets: names, -l, -f, -k, --release or --operator"
    );
    ensure!(
        !cli.finalizer.iter().any(|name| name == ORPHAN),
        "the finalizer orphan is never removed: that would delete the dependents that the delete \
         asked to keep"
    );
    let dry_run = cli.dry_run.map(|place| match place {
        DryRunAt::Client => DryRun::Client,
        DryRunAt::Server => DryRun::Server,
    });
    let options = Options {
        yes: cli.yes,
        dry_run,
        plan: cli.plan.clone(),
        timeout: cli.timeout,
        journal_secrets: cli.journal_secrets,
        connection: cli.connection.clone(),
    };
    let Question::Preflight(policy) = request.question else {
        return Ok(Mode::Fix(fix_policy, options));
    };
    ensure!(
        !request.is_overview(),
        "--teardown needs targets: names, -l, -f, -k, --release or --operator"
    );
    let is_bare_type = matches!(request.selection, Selection::Types(_, None));
    ensure!(
        cli.all || !is_bare_type,
        "that would take every object of the type; give names, -l, or --all"
    );
    ensure!(
        !cli.all || is_bare_type,
        "--all goes with a type alone, not with names or files"
    );
    Ok(Mode::Teardown(policy, fix_policy, options))
}
