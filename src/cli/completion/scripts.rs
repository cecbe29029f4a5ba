//! `--completion`: prints one of the scripts in completions/. They are compiled in, because krew
//! installs none of them.

/// The value of `--completion`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    /// The file kubectl_complete-why_stuck, which makes `kubectl why-stuck` complete in every shell
    Kubectl,
    Bash,
    Zsh,
    Fish,
    Powershell,
}

impl Shell {
    pub fn script(self) -> &'static str {
        match self {
            Self::Kubectl => include_str!("../../../completions/kubectl_complete-why_stuck"),
            Self::Bash => include_str!("../../../completions/kubectl-why_stuck.bash"),
            Self::Zsh => include_str!("../../../completions/_kubectl-why_stuck"),
            Self::Fish => include_str!("../../../completions/kubectl-why_stuck.fish"),
            Self::Powershell => include_str!("../../../completions/kubectl-why_stuck.ps1"),
        }
    }
}
