# shellcheck shell=sh
# An agent that speaks ACP and has no model. It runs the lines of a prompt that begin with "$ ", and says what they print.
# It asks before it runs one that begins with "? ". Its history is the file `given`, one prompt a line.
update() { printf '{"jsonrpc":"2.0","method":"session/update","params":{"update":%s}}\n' "$1"; }
chunk() { update "{\"sessionUpdate\":\"$1_message_chunk\",\"content\":{\"type\":\"text\",\"text\":\"$2\"}}"; }
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$1" "$2"; }

may() {
  call="{\"toolCallId\":\"1\",\"kind\":\"execute\",\"rawInput\":{\"command\":\"$1\"}}"
  options='[{"optionId":"yes","kind":"allow_once"},{"optionId":"no","kind":"reject_once"}]'
  printf '{"jsonrpc":"2.0","id":"may","method":"session/request_permission","params":{"toolCall":%s,"options":%s}}\n' "$call" "$options"
  read -r verdict
  case $verdict in *'"yes"'*) ;; *) return 1 ;; esac
}

read -r _ && answer 1 '{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}'
read -r opening || exit
# Only a load that gives no server is there to read the history.
case $opening in *'"mcpServers":[]'*) while read -r old; do chunk user "$old"; update '{}'; done <given ;; esac
answer 2 '{"sessionId":"s"}'
read -r request || exit
prompt=${request#*\"text\":\"}
prompt=${prompt%\"\}\]*}
printf '%s\n' "$prompt" >>given
update '{"sessionUpdate":"tool_call","title":"sh"}'

words=
lines=$(printf '%s\n' "$prompt" | sed 's/\\n/\n/g' | grep '^[$?] ')
while read -r mark line <&3; do
  [ "$mark" = '$' ] || { [ "$mark" = '?' ] && may "$line"; } || continue
  words=$words$(sh -c "$line" </dev/null | tr -d '"\\\n')
done 3<<END
$lines
END
chunk agent "$words"
answer 3 '{"stopReason":"end_turn"}'
