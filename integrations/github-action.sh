#!/usr/bin/env bash
# The body of action.yml. Its inputs arrive in the environment, and no shell ever evaluates them.
# It has to work in the bash 3.2 of macOS.
set -euo pipefail

fail() {
    echo "::error title=kubectl why-stuck::$1"
    echo 'exit-status=2' >>"$GITHUB_OUTPUT"
    exit 2
}

checksum() {
    if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1" | cut -d ' ' -f 1
}

version=${WHY_STUCK_VERSION:-$(bash "$GITHUB_ACTION_PATH/scripts/release" version)}
version=v${version#v}
[[ $version =~ ^v[0-9][0-9A-Za-z.+-]*$ ]] || fail 'version must be the tag of a release, such as v0.2.0'
case $RUNNER_OS in
    Linux) os=linux ;;
    macOS) os=darwin ;;
    Windows) os=windows ;;
    *) fail "there is no release for $RUNNER_OS" ;;
esac
case $RUNNER_ARCH in
    X64) arch=amd64 ;;
    ARM64) arch=arm64 ;;
    *) fail "there is no release for $RUNNER_ARCH" ;;
esac

archive=kubectl-why-stuck-$version-$os-$arch.tar.gz
folder=$(mktemp -d "$RUNNER_TEMP/why-stuck.XXXXXX")
for file in SHA256SUMS "$archive"; do
    curl --fail --silent --show-error --location --retry 3 --output "$folder/$file" \
        "$WHY_STUCK_HOME/releases/download/$version/$file" || fail "cannot fetch $file of $version"
done
grep -Fxq "$(checksum "$folder/$archive")  $archive" "$folder/SHA256SUMS" ||
    fail "$archive does not have the checksum that the release lists"
(cd "$folder" && tar -xzf "$archive")
echo "$folder" >>"$GITHUB_PATH"

if [[ -z ${WHY_STUCK_ARGS//[[:space:]]/} ]]; then exit 0; fi
line=${WHY_STUCK_ARGS//$'\r'/}
line=${line//\\$'\n'/ }
# xargs knows quotes and backslashes, and expands nothing.
printf '%s\n' "$line" | xargs printf '%s\0' >"$folder/arguments" ||
    fail 'args has a quote that is not closed'
arguments=()
while IFS= read -r -d '' argument; do
    case $argument in -o* | --output | --output=*) fail 'the action prints Markdown; for another -o, run the plugin in a later step' ;; esac
    arguments+=("$argument")
done <"$folder/arguments"

# The runner obeys lines of the log that look like its commands, and a report quotes the cluster.
resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$resume"
status=0
# The runner reads standard error apart, so it could overtake the line above.
exec 2>&1
"$folder/kubectl-why_stuck" --output markdown "${arguments[@]}" </dev/null | tee "$folder/report" || status=$?
echo "::$resume::"
if [[ -s $folder/report ]]; then
    cat "$folder/report"
else
    echo "kubectl why-stuck ended with exit status $status. The step's log has the error."
fi >>"$GITHUB_STEP_SUMMARY"
echo "exit-status=$status" >>"$GITHUB_OUTPUT"
exit "$status"
