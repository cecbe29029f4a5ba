# Completes `kubectl-why_stuck` in fish. For `kubectl why-stuck`, see kubectl_complete-why_stuck.

function __kubectl_why_stuck_complete
    set -l words (commandline -opc | string replace -r '^~/' "$HOME/")
    set -l current (commandline -ct)
    set -l lines ($words[1] __complete $words[2..-1] "$current" 2>/dev/null </dev/null)
    set -l directive (string match -r '(?<=^:)\d+$' -- "$lines[-1]"); or return
    set -e lines[-1]

    # fish replaces the whole word, so each candidate repeats a `--flag=`.
    set -l flag (string match -r -- '^-[^=]*=' "$current")
    if test (math "bitand($directive, 4)") -eq 0
        set lines (__fish_complete_path (string replace -r -- '^-[^=]*=' '' "$current"))
    end
    for line in $lines
        printf '%s\n' "$flag$line"
    end
end

complete --command kubectl-why_stuck --erase
complete --command kubectl-why_stuck --no-files --keep-order --arguments '(__kubectl_why_stuck_complete)'
