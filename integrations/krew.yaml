# A template. `scripts/release manifest URL` fills it in, as dist/why-stuck.yaml: see docs/releasing.md.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: why-stuck
spec:
  version: "v@VERSION@"
  homepage: "@HOME@"
  shortDescription: Explain, free and predict stuck deletions
  description: |
    Explains why a namespace or any other object stays in Terminating. It
    follows finalizers and owner references to the object at fault, and names
    the controller, webhook or API service that holds it. It can then apply the
    least destructive fix, and can predict whether a delete would hang.
  caveats: |
    krew installs no completion. To get it, put this file on your PATH:
      kubectl why-stuck --completion kubectl > kubectl_complete-why_stuck
      chmod +x kubectl_complete-why_stuck
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: "@HOME@/releases/download/v@VERSION@/kubectl-why-stuck-v@VERSION@-linux-amd64.tar.gz"
      sha256: "@SHA256@"
      bin: kubectl-why_stuck
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: "@HOME@/releases/download/v@VERSION@/kubectl-why-stuck-v@VERSION@-linux-arm64.tar.gz"
      sha256: "@SHA256@"
      bin: kubectl-why_stuck
    - selector:
        matchLabels: {os: darwin, arch: amd64}
      uri: "@HOME@/releases/download/v@VERSION@/kubectl-why-stuck-v@VERSION@-darwin-amd64.tar.gz"
      sha256: "@SHA256@"
      bin: kubectl-why_stuck
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: "@HOME@/releases/download/v@VERSION@/kubectl-why-stuck-v@VERSION@-darwin-arm64.tar.gz"
      sha256: "@SHA256@"
      bin: kubectl-why_stuck
    - selector:
        matchLabels: {os: windows, arch: amd64}
      uri: "@HOME@/releases/download/v@VERSION@/kubectl-why-stuck-v@VERSION@-windows-amd64.tar.gz"
      sha256: "@SHA256@"
      bin: kubectl-why_stuck.exe
    - selector:
        matchLabels: {os: windows, arch: arm64}
      uri: "@HOME@/releases/download/v@VERSION@/kubectl-why-stuck-v@VERSION@-windows-arm64.tar.gz"
      sha256: "@SHA256@"
      bin: kubectl-why_stuck.exe
