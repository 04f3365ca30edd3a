# What Wine cannot show: Windows' own sshd, ssh.exe and agent, and a real administrator. It changes the machine, so it is
# only for a throwaway runner.
$ErrorActionPreference = 'Stop'
$PSNativeCommandUseErrorActionPreference = $true

Add-WindowsCapability -Online -Name OpenSSH.Server~~~~0.0.1.0 | Out-Null
Copy-Item (Get-Command axiowl).Source $env:SystemRoot
$work = New-Item -ItemType Directory 'C:\axiowl test'
ssh-keygen -q -t ed25519 -N '' -f "$work\key"
Start-Service sshd
$authorized = "$env:ProgramData\ssh\administrators_authorized_keys"
Copy-Item "$work\key.pub" $authorized
icacls $authorized /inheritance:r /grant 'Administrators:F' /grant 'SYSTEM:F'
Set-Service ssh-agent -StartupType Manual
Start-Service ssh-agent
ssh-add "$work\key"

# The far node has an agent that tells its own rights. It is reached through a proxy with a quoted path.
axiowl node name far
Set-Content "$work\rights.cmd" '@whoami /groups | axiowl send --reply-to %AXIOWL_MESSAGE_ID% --stdin'
axiowl agent add rights --provider command --session "$work\rights.cmd"
Copy-Item "$env:SystemRoot\System32\OpenSSH\ssh.exe" $work
New-Item -ItemType Directory -Force "$HOME\.ssh" | Out-Null
Set-Content "$HOME\.ssh\config" @"
StrictHostKeyChecking accept-new
Host far
  HostName 127.0.0.1
  ProxyCommand "$work\ssh.exe" -W %h:%p 127.0.0.1
"@

$near = '--state-dir', "$work\near"
Remove-Item Env:ProgramData
axiowl @near node name near
axiowl @near node add far
$rights = axiowl @near ask --to rights@far --body 'Which rights?' --timeout 2m | Out-String
if ($rights -notmatch 'Medium Mandatory Level') { throw "mail over SSH ran elevated: $rights" }
if ((icacls "$work\near\keys\id_ed25519") -match 'Users|Everyone') { throw 'other users can read the key' }
axiowl @near shutdown
axiowl shutdown
