//! The flags, as they were typed. `options` validates them further.
//!
//! clap prints the doc comments of `Cli` and its fields as `--help`, so they are written for users.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser};
use clap::error::ErrorKind;
use clap::{
    Arg, ArgAction, ArgGroup, Args, ColorChoice, CommandFactory, FromArgMatches, Parser, ValueEnum,
    ValueHint,
};

use crate::analysis::ReleaseName;
use crate::api::Selector;
use crate::causes::all_codes;
use crate::cli::completion::Shell;
use crate::cluster::connect::{ConnectionFlags, parse_duration};
use crate::report::Format;

/// The default of `--stuck-after`.
pub const STUCK_AFTER: Duration = Duration::from_secs(120);

/// The long names of the flags that take one value in kubectl too, besides the connection flags.
const SHARED_WITH_KUBECTL: [&str; 8] = [
    "selector",
    "kustomize",
    "all-namespaces",
    "timeout",
    "cascade",
    "dry-run",
    "output",
    "v",
];

const EXAMPLES: &str = "\
Examples:
  kubectl why-stuck ns/shop                    why is this namespace still Terminating?
  kubectl why-stuck -A                         everything that is stuck, by cause
  kubectl why-stuck pvc/data -n shop --fix     show a plan, ask, and free it
  kubectl why-stuck --preflight -f app.yaml    would deleting this hang?
  kubectl why-stuck --preflight --chart -      would uninstalling this rendered chart hang?
  kubectl why-stuck --teardown ns/pr-123       delete it in an order that works
  kubectl why-stuck ns/shop --wait             wait until it is gone, or say why it is not
  kubectl why-stuck --explain controller-down  what a cause or a finalizer means

Exit status:
  0  nothing is stuck, or the delete would finish
  1  something is stuck, or the delete would or may hang
  2  bad usage, bad input or no cluster
  3  no problem was found, but not everything could be read";

/// Explains why a deletion is stuck in Terminating, frees it with the least harm, and predicts
/// whether a delete would hang.
#[derive(Parser)]
#[command(name = "kubectl why-stuck", bin_name = "kubectl why-stuck")]
#[command(version, after_help = EXAMPLES)]
#[command(
    args_override_self = true,
    max_term_width = 120,
    group(ArgGroup::new("mode"))
)]
// clap waives a `requires` if the required flag conflicts with another flag that was given. For
// example `--wait --force` would pass without `--fix`. So these groups spell out the conflicts too.
#[command(group(
    ArgGroup::new("fixing")
        .args(["force", "finalizer", "all_finalizers"])
        .args(["yes", "dry_run", "plan", "journal_secrets"])
        .multiple(true)
        .conflicts_with_all(["wait", "preflight", "from"])
))]
#[command(group(
    ArgGroup::new("predicting")
        .args(["cascade", "fail_on"])
        .multiple(true)
        .conflicts_with_all(["wait", "fix"])
))]
#[command(group(
    ArgGroup::new("installation")
        .args(["operator", "crds"])
        .multiple(true)
        .conflicts_with_all(["targets", "selector", "filename", "kustomize", "release"])
))]
#[command(group(
    ArgGroup::new("gate")
        .args(["offline", "chart", "after"])
        .multiple(true)
        .conflicts_with_all(["wait", "fix", "teardown", "leftovers", "explain", "completion"])
        .conflicts_with_all(["targets", "release", "operator", "cloud_resources"])
        .conflicts_with_all(["older_than", "save"])
))]
#[command(group(ArgGroup::new("writing").args(["fix", "teardown"])))]
#[command(group(ArgGroup::new("deleting").args(["preflight", "teardown"])))]
pub struct Cli {
    /// TYPE/NAME..., TYPE NAME... or TYPE, as for kubectl get. With no target, everything that is
    /// stuck in the namespace
    #[arg(value_name = "TARGET")]
    pub targets: Vec<String>,

    /// The objects with these labels. If no TYPE is given, objects of every type
    #[arg(short = 'l', long, value_name = "SELECTOR", help_heading = "Targets")]
    pub selector: Option<Selector>,

    /// The objects in these manifests: a file, a folder, or - for standard input
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    #[arg(conflicts_with = "targets", help_heading = "Targets")]
    pub filename: Vec<PathBuf>,

    /// The objects that `kubectl kustomize DIR` prints
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(conflicts_with_all = ["targets", "filename", "recursive"], help_heading = "Targets")]
    pub kustomize: Option<PathBuf>,

    /// What `helm uninstall` of this release would delete, or has left behind. May be repeated
    #[arg(long, value_name = "[NAMESPACE/]NAME", help_heading = "Targets")]
    pub release: Vec<ReleaseName>,

    /// An operator's whole installation. NAME is a workload's, Helm release's or chart's name, a
    /// project or an API group
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    #[arg(help_heading = "Targets")]
    pub operator: Option<String>,

    /// With --operator, also its CRDs and all of their objects
    #[arg(long, requires = "operator", help_heading = "Targets")]
    pub crds: bool,

    /// Only the targets that were created at least this long ago, such as 36h or 7d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Targets")]
    pub older_than: Option<Duration>,

    /// Leave this object out of the targets; it must not be deleted. A Namespace stands for its
    /// content too, unless you ask for objects in it. May be repeated
    #[arg(long, value_name = "TYPE/NAME", help_heading = "Targets")]
    pub except: Vec<String>,

    /// The objects that hold something outside the cluster: load balancers, disks, machines. With
    /// --leftovers, list them
    #[arg(long, help_heading = "Targets")]
    pub cloud_resources: bool,

    /// Read the folders of -f recursively
    #[arg(short = 'R', long, help_heading = "Targets")]
    pub recursive: bool,

    /// Look in all namespaces
    #[arg(short = 'A', long, value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true)]
    #[arg(
        default_value_t = false,
        default_missing_value = "true",
        hide_default_value = true
    )]
    #[arg(hide_possible_values = true, help_heading = "Targets")]
    pub all_namespaces: bool,

    /// Count any deletion older than this as stuck
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    #[arg(help_heading = "Verdict")]
    pub stuck_after: Duration,

    /// Do not count objects of these types in the exit status. --fix and --teardown spare them
    #[arg(
        long,
        value_name = "TYPE",
        value_delimiter = ',',
        help_heading = "Verdict"
    )]
    pub exclude: Vec<String>,

    /// Do not count these causes or warnings in the exit status. --explain lists the codes
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(all_codes()))]
    #[arg(hide_possible_values = true, help_heading = "Verdict")]
    pub ignore: Vec<String>,

    /// Exit with 0 instead of 3 when something could not be read, for example because of RBAC
    #[arg(long, help_heading = "Verdict")]
    pub allow_gaps: bool,

    /// Wait until the targets are gone; at the timeout, explain what is left
    #[arg(
        short,
        long,
        group = "mode",
        conflicts_with = "from",
        help_heading = "Waiting"
    )]
    pub wait: bool,

    /// How long --wait, --fix and --teardown wait for the targets to be gone
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    #[arg(help_heading = "Waiting")]
    pub timeout: Duration,

    /// Predict whether a delete would hang, and delete nothing. With no target, check the whole
    /// namespace or cluster
    #[arg(long, group = "mode", help_heading = "Preflight")]
    pub preflight: bool,

    /// How the delete treats dependents, as for kubectl delete [default: background]
    #[arg(
        long,
        value_name = "POLICY",
        requires = "deleting",
        help_heading = "Preflight"
    )]
    pub cascade: Option<Cascade>,

    /// What makes the exit status 1 besides a hang: a list of data-loss and warning
    #[arg(
        long,
        value_name = "WHAT",
        value_delimiter = ',',
        requires = "preflight",
        conflicts_with = "teardown",
        help_heading = "Preflight"
    )]
    pub fail_on: Vec<FailOn>,

    /// Read no cluster: the manifests of -f or -k stand for all of it
    #[arg(
        long,
        requires = "preflight",
        conflicts_with = "from",
        help_heading = "Preflight"
    )]
    pub offline: bool,

    /// The output of `helm template --include-crds`, or - for standard input. Judges `helm
    /// uninstall`, and reads no cluster
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "preflight")]
    #[arg(conflicts_with_all = ["filename", "kustomize", "from"], help_heading = "Preflight")]
    pub chart: Option<PathBuf>,

    /// The manifests after a change. The targets are those of -f, -k or --chart that they lack
    #[arg(long, value_name = "FILE", value_hint = ValueHint::AnyPath, requires = "preflight")]
    #[arg(help_heading = "Preflight")]
    pub after: Option<PathBuf>,

    /// Delete the targets in an order in which every controller gets to clean up. Takes --cascade
    /// and the flags of --fix
    #[arg(
        long,
        group = "mode",
        conflicts_with = "from",
        help_heading = "Tearing down"
    )]
    pub teardown: bool,

    /// Delete all objects of a TYPE that is given without names or -l
    #[arg(long, requires = "teardown", help_heading = "Tearing down")]
    #[arg(conflicts_with_all = ["fix", "wait", "preflight", "selector"])]
    pub all: bool,

    /// Free stuck deletions: show a plan, ask, and carry it out. Without --force, deletes only what
    /// was already being deleted, and skips no clean-up
    #[arg(long, group = "mode", conflicts_with = "from", help_heading = "Fixing")]
    pub fix: bool,

    /// Allow risky steps, such as: remove finalizers whose controller is gone, delete dead
    /// APIServices, scale controllers up
    #[arg(long, requires = "writing", help_heading = "Fixing")]
    pub force: bool,

    /// With --force, also remove this finalizer, even if its controller may still be running
    #[arg(long, value_name = "NAME", requires = "force", help_heading = "Fixing")]
    pub finalizer: Vec<String>,

    /// With --force, also remove every third-party finalizer from the objects being deleted
    #[arg(long, requires = "force", help_heading = "Fixing")]
    pub all_finalizers: bool,

    /// Do not ask for confirmation
    #[arg(short, long, requires = "writing", help_heading = "Fixing")]
    pub yes: bool,

    /// Print the plan and its hash, and change nothing. With =client, also send no steps as
    /// server-side dry runs
    #[arg(long, value_name = "WHERE", default_missing_value = "server")]
    #[arg(num_args = 0..=1, require_equals = true)]
    #[arg(
        requires = "writing",
        hide_possible_values = true,
        help_heading = "Fixing"
    )]
    pub dry_run: Option<DryRunAt>,

    /// Carry out the plan only if it has this hash, which --dry-run prints
    #[arg(
        long,
        value_name = "HASH",
        requires = "writing",
        conflicts_with = "dry_run",
        help_heading = "Fixing"
    )]
    pub plan: Option<String>,

    /// Also save the values of Secrets in the journal (the run's backup file), so that they can be
    /// restored
    #[arg(long, requires = "writing", help_heading = "Fixing")]
    pub journal_secrets: bool,

    /// List what past deletions left behind in the namespace, or with -A in the cluster. Deletes
    /// nothing
    #[arg(long, group = "mode", help_heading = "Leftovers")]
    #[arg(conflicts_with_all = ["fixing", "predicting", "all", "older_than"])]
    pub leftovers: bool,

    /// Read a saved snapshot or a dump instead of a cluster: a file, a folder, or - for standard
    /// input
    #[arg(long, value_name = "FILE", value_hint = ValueHint::AnyPath, help_heading = "Reading")]
    pub from: Vec<PathBuf>,

    /// Ask each context that fits one of these shell globs, and print one report
    #[arg(
        long,
        value_name = "PATTERN",
        value_delimiter = ',',
        help_heading = "Reading"
    )]
    #[arg(conflicts_with_all = ["wait", "fix", "teardown", "offline", "chart"])]
    #[arg(conflicts_with_all = ["context", "cluster", "server", "tls_server_name"])]
    #[arg(conflicts_with_all = ["user", "token", "client_certificate", "client_key"])]
    #[arg(conflicts_with_all = ["username", "password"])]
    pub contexts: Vec<String>,

    /// The context through which to follow a deletion into the cluster of this name: an Argo CD
    /// destination, a Cluster API Cluster, or a Flux kubeconfig Secret as NAMESPACE/NAME
    #[arg(long, value_name = "NAME=CONTEXT", value_parser = name_and_context)]
    #[arg(help_heading = "Reading")]
    pub remote: Vec<(String, String)>,

    /// Save what was read to this file, so that --from gives the same report
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Reading")]
    pub save: Option<PathBuf>,

    /// A file that describes your own operators' finalizers, in addition to
    /// ~/.config/kubectl-why-stuck/catalogue.toml
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Reading")]
    pub catalogue: Vec<PathBuf>,

    /// Do not send server-side dry runs, which test whether a webhook or policy blocks a delete
    #[arg(long, help_heading = "Reading")]
    pub no_probe: bool,

    /// Do not read the logs of controllers
    #[arg(long, help_heading = "Reading")]
    pub no_logs: bool,

    /// The report's format
    #[arg(
        short,
        long,
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "Output"
    )]
    pub output: Format,

    /// When to use colour
    #[arg(
        long,
        value_name = "WHEN",
        default_value = "auto",
        help_heading = "Output"
    )]
    pub color: ColorChoice,

    /// 1 shows every detail in a text report; 6 also logs each API request
    #[arg(
        short,
        long = "v",
        value_name = "LEVEL",
        default_value_t = 0,
        help_heading = "Output"
    )]
    pub verbosity: u8,

    /// Describe a cause, a warning or a finalizer; needs no cluster. With no value, list the codes
    #[arg(num_args = 0..=1, default_missing_value = "")]
    #[arg(
        long,
        value_name = "CODE|FINALIZER",
        group = "mode",
        conflicts_with = "targets",
        help_heading = "Output"
    )]
    pub explain: Option<String>,

    /// Print a completion script
    #[arg(
        long,
        value_name = "SHELL",
        group = "mode",
        conflicts_with = "targets",
        help_heading = "Output"
    )]
    pub completion: Option<Shell>,

    #[command(flatten)]
    pub connection: ConnectionFlags,
}

impl Cli {
    /// Parses a command line, whose first word is the program's name.
    ///
    /// A flag that takes one value is refused if it is given two different ones, since dropping
    /// either would answer a question that the user did not ask. The exception is the flags that
    /// kubectl has too: there the last value wins, because aliases and wrappers rely on that.
    pub fn from_words(
        words: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    ) -> Result<Self, clap::Error> {
        let strict_flags = flags_that_take_one_value_only();
        // Appending keeps each value that clap would otherwise overwrite.
        let keep_every_value = |flag: Arg| {
            if strict_flags.contains(&flag) {
                flag.action(ArgAction::Append)
            } else {
                flag
            }
        };
        let mut command = Self::command().mut_args(keep_every_value);
        let matches = command.try_get_matches_from_mut(words)?;
        for flag in &strict_flags {
            let mut values = matches
                .get_raw(flag.get_id().as_str())
                .into_iter()
                .flatten();
            if let Some(first) = values.next()
                && let Some(other) = values.find(|value| *value != first)
            {
                let name = flag.get_long().unwrap_or(flag.get_id().as_str());
                let message =
                    format!("--{name} takes one value, and was given both {first:?} and {other:?}");
                return Err(command.error(ErrorKind::ArgumentConflict, message));
            }
        }
        Self::from_arg_matches(&matches)
    }

    /// How many flags have the value `-`.
    pub fn readers_of_stdin(&self) -> usize {
        let paths = self
            .filename
            .iter()
            .chain(&self.from)
            .chain(&self.chart)
            .chain(&self.after);
        paths.filter(|path| path.as_os_str() == "-").count()
    }
}

/// The flags that take one value and that kubectl does not have.
fn flags_that_take_one_value_only() -> Vec<Arg> {
    let connection = ConnectionFlags::augment_args(clap::Command::new("connection"));
    let is_kubectls = |flag: &Arg| {
        flag.get_long()
            .is_some_and(|name| SHARED_WITH_KUBECTL.contains(&name))
            || connection
                .get_arguments()
                .any(|shared| shared.get_id() == flag.get_id())
    };
    let is_strict = |flag: &&Arg| matches!(flag.get_action(), ArgAction::Set) && !is_kubectls(flag);
    Cli::command()
        .get_arguments()
        .filter(is_strict)
        .cloned()
        .collect()
}

// The variants of the enums below have no doc comments, because clap would show those in `--help`.

/// The value of `--cascade`: how a delete treats the object's dependents.
#[derive(Clone, Copy, ValueEnum)]
pub enum Cascade {
    Background,
    Foreground,
    Orphan,
}

fn name_and_context(text: &str) -> Result<(String, String), &'static str> {
    let parts = text
        .split_once('=')
        .filter(|(name, context)| !name.is_empty() && !context.is_empty());
    let (name, context) = parts.ok_or("expected NAME=CONTEXT")?;
    Ok((name.to_owned(), context.to_owned()))
}

/// A value of `--fail-on`. A hang makes `--preflight` exit with 1 in any case.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum FailOn {
    Hang,
    DataLoss,
    Warning,
}

/// The value of `--dry-run`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DryRunAt {
    Client,
    Server,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parses(line: &str) -> bool {
        Cli::from_words(line.split_whitespace()).is_ok()
    }

    #[test]
    fn a_flag_that_takes_one_value_refuses_two_different_ones() {
        for (mode, flag, first, second) in [
            ("--preflight", "--older-than", "1d", "7d"),
            ("--preflight", "--after", "a.yaml", "b.yaml"),
            ("--fix", "--plan", "abc", "def"),
            ("", "--stuck-after", "0s", "1h"),
            ("", "--save", "a.jsonl", "b.jsonl"),
            ("", "--color", "always", "never"),
            ("", "--explain", "in-use", "leftover"),
            ("", "--completion", "bash", "zsh"),
        ] {
            let twice = format!("why-stuck {mode} {flag} {first} {flag}={first}");
            assert!(parses(&twice), "{twice}");
            let error = Cli::from_words(format!("{twice} {flag} {second}").split_whitespace())
                .err()
                .unwrap();
            let complaint =
                format!("{flag} takes one value, and was given both {first:?} and {second:?}");
            assert!(error.to_string().contains(&complaint), "{error}");
            assert_eq!(error.exit_code(), 2);
        }
    }

    #[test]
    fn the_last_value_of_one_of_kubectls_flags_wins() {
        let line = "why-stuck --teardown -y -y -n a -n b --context a --context b -o json -o name \
                    -l a=1 -l b=2 -v1 -v6 --timeout 1s --timeout 2s \
                    --cascade orphan --cascade foreground --dry-run --dry-run=client -A -A=false";
        let cli = Cli::from_words(line.split_whitespace()).unwrap();
        assert_eq!(cli.connection.namespace.unwrap(), "b");
        assert_eq!(cli.connection.context.unwrap(), "b");
        assert_eq!(cli.selector.unwrap().to_string(), "b=2");
        assert_eq!(cli.timeout, Duration::from_secs(2));
        assert_eq!(cli.verbosity, 6);
        assert!(
            cli.output == Format::Name
                && cli.dry_run == Some(DryRunAt::Client)
                && !cli.all_namespaces
        );
        assert!(matches!(cli.cascade, Some(Cascade::Foreground)));
    }

    #[test]
    fn the_examples_in_the_help_parse() {
        let commands: Vec<&str> = EXAMPLES
            .lines()
            .filter_map(|line| line.strip_prefix("  kubectl ")?.split("  ").next())
            .collect();
        assert_eq!(commands.len(), 8);
        assert!(commands.into_iter().all(parses));
    }

    #[test]
    fn w_is_wait_and_the_default_age_is_the_constant() {
        let cli = Cli::from_words(["why-stuck", "-w", "ns/shop"]).unwrap();
        assert!(cli.wait && cli.targets == ["ns/shop"]);
        assert_eq!(cli.stuck_after, STUCK_AFTER);
    }

    #[test]
    fn dry_run_is_written_as_for_kubectl_and_never_means_a_real_run() {
        for flag in ["--dry-run", "--dry-run=client", "--dry-run=server"] {
            let cli = Cli::from_words(["why-stuck", "--fix", flag, "ns/shop"]).unwrap();
            assert!(
                cli.dry_run.is_some() && cli.targets == ["ns/shop"],
                "{flag}"
            );
        }
        assert!(!parses("why-stuck --fix --dry-run=none"));
    }

    #[test]
    fn a_flag_of_one_mode_is_refused_in_another() {
        for flags in [
            "--force",
            "--fix --finalizer a",
            "--cascade=orphan",
            "--fix --preflight",
            "--fix --from a",
            "--wait --force",
            "--preflight --yes",
            "--teardown --fix",
            "--teardown --fail-on=hang",
            "--all",
            "--crds",
            "--crds ns/a",
            "--operator a ns/a",
            "--operator=",
            "--fix --cascade=orphan",
        ] {
            assert!(!parses(&format!("why-stuck {flags}")), "{flags}");
        }
    }
}
