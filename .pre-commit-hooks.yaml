# For pre-commit; see docs/ci.md.
- id: why-stuck
  name: Would deleting these manifests hang?
  description: Runs the offline gate on the manifests that `args` names, such as [-k, overlays/prod]
  entry: kubectl-why_stuck --preflight --offline
  language: system
  # A filter on files would skip a commit that only deletes one.
  always_run: true
  # A hang arises between objects, so the files that changed are not enough.
  pass_filenames: false
