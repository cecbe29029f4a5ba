//! kubectl's connection flags. kubectl parses none for a plugin, so they are declared again here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{ArgAction, ValueHint};

use super::address::without_userinfo;
use super::parse_duration;

const HEADING: &str = "Connection";

// No `Debug`, since some fields are credentials. As in kubectl, an empty value counts as not given.
#[derive(clap::Args, Clone, Default)]
#[command(args_override_self = true)]
pub struct ConnectionFlags {
    /// The namespace to look in
    #[arg(short, long, value_name = "NAME", help_heading = HEADING)]
    pub namespace: Option<String>,

    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    pub context: Option<String>,

    /// The kubeconfig file to use, in place of $KUBECONFIG and ~/.kube/config
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    #[arg(help_heading = HEADING)]
    pub kubeconfig: Option<PathBuf>,

    /// The kuberc file with the policy on credential plugins, in place of ~/.kube/kuberc
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    #[arg(help_heading = HEADING, hide_short_help = true)]
    pub kuberc: Option<PathBuf>,

    /// How long one request may take, such as 5s or 1m30s; 0 keeps the built-in limits
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    #[arg(help_heading = HEADING, hide_short_help = true)]
    pub request_timeout: Option<Duration>,

    /// The kubeconfig cluster to use
    #[arg(long, value_name = "NAME", help_heading = HEADING, hide_short_help = true)]
    pub cluster: Option<String>,

    /// The kubeconfig user to use
    #[arg(long, value_name = "NAME", help_heading = HEADING, hide_short_help = true)]
    pub user: Option<String>,

    /// The address of the API server
    #[arg(short, long, value_name = "URL", help_heading = HEADING, hide_short_help = true)]
    pub server: Option<String>,

    /// The proxy through which to reach the API server
    #[arg(long, value_name = "URL", help_heading = HEADING, hide_short_help = true)]
    pub proxy_url: Option<String>,

    /// A bearer token for the API server
    #[arg(long, allow_hyphen_values = true, help_heading = HEADING, hide_short_help = true)]
    pub token: Option<String>,

    /// The user or service account to impersonate
    #[arg(long = "as", value_name = "USER", help_heading = HEADING, hide_short_help = true)]
    pub as_user: Option<String>,

    /// A group to impersonate; may be repeated
    #[arg(long, value_name = "GROUP", help_heading = HEADING, hide_short_help = true)]
    pub as_group: Vec<String>,

    /// The UID to impersonate
    #[arg(long, value_name = "UID", help_heading = HEADING, hide_short_help = true)]
    pub as_uid: Option<String>,

    /// An extra field of the user to impersonate; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    #[arg(help_heading = HEADING, hide_short_help = true)]
    pub as_user_extra: Vec<(String, String)>,

    /// The certificates to verify the server against
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    #[arg(help_heading = HEADING, hide_short_help = true)]
    pub certificate_authority: Option<PathBuf>,

    /// A client certificate for TLS
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    #[arg(help_heading = HEADING, hide_short_help = true)]
    pub client_certificate: Option<PathBuf>,

    /// The key of the client certificate
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    #[arg(help_heading = HEADING, hide_short_help = true)]
    pub client_key: Option<PathBuf>,

    /// Do not verify the server's certificate, which makes the connection insecure
    #[arg(long, value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true)]
    #[arg(
        default_value_t = false,
        default_missing_value = "true",
        hide_default_value = true
    )]
    #[arg(hide_possible_values = true, help_heading = HEADING, hide_short_help = true)]
    pub insecure_skip_tls_verify: bool,

    /// The name to expect in the server's certificate, in place of its host name
    #[arg(long, value_name = "NAME", help_heading = HEADING, hide_short_help = true)]
    pub tls_server_name: Option<String>,

    /// Do not ask the server to compress its responses
    #[arg(long, value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true)]
    #[arg(
        default_value_t = false,
        default_missing_value = "true",
        hide_default_value = true
    )]
    #[arg(hide_possible_values = true, help_heading = HEADING, hide_short_help = true)]
    pub disable_compression: bool,

    /// A user name for basic authentication
    #[arg(long, value_name = "NAME", help_heading = HEADING, hide_short_help = true)]
    pub username: Option<String>,

    /// A password for basic authentication
    #[arg(long, allow_hyphen_values = true, help_heading = HEADING, hide_short_help = true)]
    pub password: Option<String>,

    /// Ignored; accepted because kubectl has it
    #[arg(long, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    #[arg(help_heading = HEADING, hide_short_help = true)]
    pub cache_dir: Option<PathBuf>,
}

/// clap's own parser for paths refuses an empty one, which scripts pass for "the default".
fn path() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().map(PathBuf::from)
}

fn key_and_value(extra: &str) -> Result<(String, String), &'static str> {
    let (key, value) = extra.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// The value of a flag, unless it is absent or empty.
pub(super) fn given<T: AsRef<std::ffi::OsStr> + Clone>(flag: &Option<T>) -> Option<T> {
    flag.clone().filter(|value| !value.as_ref().is_empty())
}

impl ConnectionFlags {
    /// The arguments, unquoted, that make a printed kubectl command reach the same cluster as the
    /// same user. These are the flags that were given, except the namespace and credentials.
    pub fn for_printed_commands(&self) -> Vec<String> {
        let path = |flag: &Option<PathBuf>| given(flag).map(|path| path.display().to_string());
        let valued = [
            ("--kubeconfig", path(&self.kubeconfig)),
            ("--kuberc", path(&self.kuberc)),
            ("--context", given(&self.context)),
            ("--cluster", given(&self.cluster)),
            ("--user", given(&self.user)),
            (
                "--server",
                given(&self.server).map(|server| without_userinfo(&server)),
            ),
            (
                "--proxy-url",
                given(&self.proxy_url).map(|proxy| without_userinfo(&proxy)),
            ),
            ("--tls-server-name", given(&self.tls_server_name)),
            ("--certificate-authority", path(&self.certificate_authority)),
            ("--client-certificate", path(&self.client_certificate)),
            ("--client-key", path(&self.client_key)),
            ("--as", given(&self.as_user)),
            ("--as-uid", given(&self.as_uid)),
        ];
        let mut arguments = Vec::new();
        for (flag, value) in valued {
            if let Some(value) = value {
                arguments.extend([flag.to_owned(), value]);
            }
        }
        for group in &self.as_group {
            arguments.extend(["--as-group".to_owned(), group.clone()]);
        }
        for (key, value) in &self.as_user_extra {
            arguments.extend(["--as-user-extra".to_owned(), format!("{key}={value}")]);
        }
        if self.insecure_skip_tls_verify {
            arguments.push("--insecure-skip-tls-verify".to_owned());
        }
        arguments
    }

    /// The flags for a context into which a deletion is followed. A credential, an address or an
    /// identity on the command line is meant for the first cluster alone.
    pub fn for_following(&self, context: &str) -> Self {
        Self {
            context: Some(context.to_owned()),
            kubeconfig: self.kubeconfig.clone(),
            kuberc: self.kuberc.clone(),
            request_timeout: self.request_timeout,
            ..Self::default()
        }
    }

    pub(super) fn kubeconfig_file(&self) -> Option<&Path> {
        self.kubeconfig
            .as_deref()
            .filter(|path| !path.as_os_str().is_empty())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        flags: ConnectionFlags,
    }

    pub fn flags(line: &str) -> ConnectionFlags {
        Command::try_parse_from(["test"].into_iter().chain(line.split_whitespace()))
            .unwrap()
            .flags
    }

    #[test]
    fn printed_commands_keep_the_identity_and_drop_credentials() {
        let flags = flags(
            "-nshop --context=prod --token=secret --username=me --password=secret \
             -s https://me:secret@api:6443 --as=jo --as-group=a --as-group=b \
             --insecure-skip-tls-verify --kubeconfig= --kuberc=rc --as-user-extra=k=a=b \
             --proxy-url=http://me:secret@proxy",
        );
        assert_eq!(
            flags.for_printed_commands().join(" "),
            "--kuberc rc --context prod --server https://api:6443 --proxy-url http://proxy \
             --as jo --as-group a --as-group b --as-user-extra k=a=b --insecure-skip-tls-verify"
        );
    }

    #[test]
    fn flags_are_written_as_for_kubectl() {
        assert!(flags("").for_printed_commands().is_empty());
        assert!(!flags("--insecure-skip-tls-verify=false").insecure_skip_tls_verify);
        assert!(flags("--disable-compression=true").disable_compression);
        assert_eq!(flags("-n a -n b").namespace.as_deref(), Some("b"));
        assert_eq!(
            flags("--request-timeout=0").request_timeout,
            Some(Duration::ZERO)
        );
    }
}
