# Completes `kubectl-why_stuck` in PowerShell. For `kubectl why-stuck`, see kubectl_complete-why_stuck.

Register-ArgumentCompleter -Native -CommandName 'kubectl-why_stuck', 'kubectl-why_stuck.exe' -ScriptBlock {
    param([string] $Current, [System.Management.Automation.Language.CommandAst] $Command, [int] $Cursor)

    $elements = @($Command.CommandElements | Where-Object { $_.Extent.StartOffset -lt $Cursor })
    [string[]] $words = $elements | ForEach-Object {
        if ($_ -is [System.Management.Automation.Language.StringConstantExpressionAst]) { $_.Value } else { $_.Extent.Text }
    }
    [string[]] $arguments = @($words | Select-Object -Skip 1)
    [string] $word = if ($elements[-1].Extent.EndOffset -ge $Cursor) { $words[-1] } else { '' }
    if (-not $word) {
        # Before 7.3, an empty argument is dropped on its way to a program.
        $arguments += if ($PSNativeCommandArgumentPassing -in 'Standard', 'Windows') { '' } else { '""' }
    }
    [string[]] $lines = @($null | & $words[0] __complete @arguments 2>$null)

    # PowerShell replaces a `--flag=` too, but only the last item of `a,b`. With no candidate, it offers files.
    [string] $flag = if ($word -match '^-[^=]*=') { $Matches[0] }
    [int] $kept = if ($word.EndsWith(",$Current")) { $word.Length - $Current.Length } else { 0 }
    foreach ($line in $lines -notmatch '^:\d+$') {
        [string] $candidate, [string] $description = $line -split "`t", 2
        [string] $text = ($flag + $candidate).Substring($kept)
        if ($text -notmatch '^[\w./:=,-]+$') {
            $text = "'" + [System.Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($text) + "'"
        }
        if (-not $description) { $description = $candidate }
        [System.Management.Automation.CompletionResult]::new($text, $candidate, 'ParameterValue', $description)
    }
}
