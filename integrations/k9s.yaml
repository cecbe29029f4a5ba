# Shift-Y, for "why", explains the selected object in k9s. It changes nothing.
# Copy this file to the `plugins` folder of k9s; see docs/install.md.
plugins:
  why-stuck:
    shortCut: Shift-Y
    description: Why stuck
    scopes: [all]
    background: false
    command: sh
    # k9s puts its values into each argument as they are. So they stay out of the script, where a
    # name could be taken for a command.
    args:
      - -c
      - env "$@" 2>&1 | less -R -+F
      - sh
      # Not --kubeconfig, which takes no list of files.
      - KUBECONFIG=$KUBECONFIG
      - kubectl
      - why-stuck
      - --color=always
      - --context=$CONTEXT
      - --namespace=$NAMESPACE
      - $RESOURCE_NAME.$RESOURCE_GROUP/$NAME
