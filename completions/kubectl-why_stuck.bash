# Completes `kubectl-why_stuck` in bash. For `kubectl why-stuck`, see kubectl_complete-why_stuck.

_kubectl_why_stuck() {
    # COMP_WORDS is split at = and :, so the line is split again. Readline replaces only the piece in $2.
    local line=${COMP_LINE:0:COMP_POINT} words value candidate directive=4
    IFS=$' \t' read -ra words <<<"$line"
    if [[ $line == *[[:blank:]] ]]; then words+=(''); fi
    value=${words[${#words[@]} - 1]}
    if [[ $value == -*=* ]]; then value=${value#*=}; fi
    words=("${words[@]/#\~\//$HOME/}")

    COMPREPLY=()
    while IFS=$'\t' read -r candidate _; do
        if [[ $candidate == :* ]]; then
            directive=${candidate#:}
        else
            printf -v candidate %q "${candidate#"${value%"$2"}"}"
            COMPREPLY+=("${candidate//\\,/,}")
        fi
    done < <("${words[0]}" __complete "${words[@]:1}" 2>/dev/null </dev/null)

    # Older versions of bash lack these options.
    {
        if ((directive & 2)); then compopt -o nospace; fi
        if ((directive & 4)); then compopt +o default; fi
        if ((directive & 32)); then compopt -o nosort; fi
    } 2>/dev/null
    return 0
}

complete -o default -F _kubectl_why_stuck kubectl-why_stuck
