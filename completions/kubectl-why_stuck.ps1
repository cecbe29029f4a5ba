# Completes `kubectl-why_stuck` in PowerShell. For `kubectl why-stuck`, see kubectl_complete-why_stuck.

Register-ArgumentCompleter -Native -CommandName 'kubectl-why_stuck', 'kubectl-why_stuck.exe' -ScriptBlock {
    param([string] $Current, [System.Management.Automation.Language.CommandAst] $Command, [int] $Cursor)

    [string[]] $words = $Command.CommandElements | Where-Object { $_.Extent.StartOffset -lt $Cursor } | ForEach-Object {
        if ($_ -is [System.Management.Automation.Language.StringConstantExpressionAst]) { $_.Value } else { $_.Extent.Text }
    }
    [string[]] $arguments = @($words | Select-Object -Skip 1)
    if (-not $Current) {
        # Before 7.3, an empty argument is dropped on its way to a program.
        $arguments += if ($PSNativeCommandArgumentPassing -in 'Standard', 'Windows') { '' } else { '""' }
    }
    [string[]] $lines = @($null | & $words[0] __complete @arguments 2>$null)

    # PowerShell replaces the whole word, so each candidate repeats a `--flag=`. With no candidate, it offers files.
    [string] $flag = if ($Current -match '^-[^=]*=') { $Matches[0] }
    foreach ($line in $lines -notmatch '^:\d+$') {
        [string] $candidate, [string] $description = $line -split "`t", 2
        [string] $text = $flag + $candidate
        if ($text -notmatch '^[\w./:=-]+$') {
            $text = "'" + [System.Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($text) + "'"
        }
        if (-not $description) { $description = $candidate }
        [System.Management.Automation.CompletionResult]::new($text, $candidate, 'ParameterValue', $description)
    }
}
